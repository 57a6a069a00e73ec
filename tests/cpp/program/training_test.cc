// Backward and the executor, with no Python.
#include <random>

#include "program/backward.h"
#include "program/executor.h"
#include "program/packer.h"
#include "testing.h"

OPSMITH_USE_BACKWARD_OPS();
OPSMITH_USE_OP(add);
OPSMITH_USE_OP(cast);
OPSMITH_USE_OP(mean);
OPSMITH_USE_OP(multiply);
OPSMITH_USE_OP(sgd);
OPSMITH_USE_OP(subtract);

namespace opsmith {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;

// The mean squared error of w * x + b.
OperatorPtr regression() {
  return create_net(
      {create_net({binary("multiply", "w", "x", "wx"), binary("add", "wx", "b", "y")}),
       binary("subtract", "y", "target", "error"), binary("multiply", "error", "error", "square"),
       create_op("mean", {{"x", {"square"}}}, {{"out", {"loss"}}})});
}

OperatorPtr step(const std::string& name) {
  return create_op(
      "sgd", {{"param", {name}}, {"gradient", {gradient_name(name)}}, {"learning_rate", {"rate"}}},
      {});
}

// The gradient of `out` with respect to x, at x = 3.
Floats slope(const OperatorPtr& net) {
  Scope scope;
  scope.var("x").set(vector_of({3}));
  scope.var("out@GRAD").set(vector_of({1}));
  create_net({net, backward(net, {"out"}).net})->run(scope, DeviceContext());
  return floats(scope, "x@GRAD");
}

TEST(Backward, TrainsANet) {
  const OperatorPtr forward = regression();
  const Backward result = backward(forward, {"loss"}, {"x", "target"});
  EXPECT_EQ(result.gradients, (NameMap{{"b", "b@GRAD"}, {"w", "w@GRAD"}}));
  EXPECT_NE(as_net(*result.net->ops().back()), nullptr);

  Scope scope;
  scope.var("w").set(vector_of({0}));
  scope.var("b").set(vector_of({0}));
  scope.var("x").set(vector_of({-1, 0, 1, 2}));
  scope.var("target").set(vector_of({-1, 1, 3, 5}));
  scope.var("rate").set(Tensor::from<float>({}, {0.1F}));
  scope.var("loss@GRAD").set(Tensor::from<float>({}, {1}));
  const NetOp train({forward, result.net, step("w"), step("b")});
  for (int i = 0; i < 200; ++i) train.run(scope, DeviceContext());
  EXPECT_THAT(floats(scope, "w"), ElementsAre(FloatNear(2, 1e-4)));
  EXPECT_THAT(floats(scope, "b"), ElementsAre(FloatNear(1, 1e-4)));
  EXPECT_EQ(scope.find("x@GRAD"), nullptr);
}

TEST(Backward, FollowsValuesWhenANameIsReused) {
  EXPECT_EQ(slope(create_net({binary("add", "x", "x", "h"), binary("add", "h", "h", "unused"),
                              binary("multiply", "x", "x", "h"), binary("add", "h", "x", "out")})),
            Floats{7});
  EXPECT_REFUSED(
      slope(create_net({binary("add", "x", "x", "out"), binary("multiply", "out", "x", "out")})),
      "needs 'out' as it was then, but it is overwritten by out = multiply");
}

TEST(Backward, StopsAtIntegersInANet) {
  const auto cast = [](const char* x, const char* out, DType to) {
    return create_op("cast", {{"x", {x}}}, {{"out", {out}}}, {{"to", to}});
  };
  EXPECT_EQ(slope(create_net({cast("x", "i", DType::kInt32), cast("i", "f", DType::kFloat32),
                              binary("multiply", "x", "f", "out")})),
            Floats{3});
}

TEST(Backward, AddsTheGradientOfAnOutputThatIsAlsoUsed) {
  const auto net = create_net({binary("multiply", "x", "x", "a"), binary("add", "a", "a", "b")});
  Scope scope;
  scope.var("x").set(vector_of({3}));
  scope.var("a@GRAD").set(vector_of({1}));
  scope.var("b@GRAD").set(vector_of({10}));
  create_net({net, backward(net, {"a", "b"}).net})->run(scope, DeviceContext());
  EXPECT_EQ(floats(scope, "x@GRAD"), Floats{126});
  EXPECT_REFUSED(backward(net, {"c"}), "the net has no output 'c'");
}

TEST(Executor, TrainsAProgram) {
  Program program;
  program.add_data("x", DType::kFloat32, {OPSMITH_UNKNOWN});
  program.add_data("target", DType::kFloat32, {OPSMITH_UNKNOWN});
  program.add_data("rate", DType::kFloat32, {});
  for (const char* name : {"w", "b"}) {
    program.add_persistent(
        {.name = name, .kind = VarKind::kParameter, .shape = {1}, .shared = true},
        {vector_of({0})});
  }
  program.append(regression());
  EXPECT_EQ(gradients(program, "loss", {"w", "b"}), (Names{"w@GRAD", "b@GRAD"}));
  program.append(create_net({step("w"), step("b")}));

  Executor executor;
  for (int i = 0; i < 200; ++i) {
    executor.run(program,
                 {{"x", vector_of({-1, 0, 1, 2})},
                  {"target", vector_of({-1, 1, 3, 5})},
                  {"rate", Tensor::from<float>({}, {0.1F})}},
                 {});
  }
  const Program inference = program.clone(/*for_inference=*/true);
  const auto predict = [&] {
    return floats(executor.run(inference, {{"x", vector_of({10})}}, {"y"})[0]);
  };
  EXPECT_THAT(predict(), ElementsAre(FloatNear(21, 1e-3)));
  executor.scope().var("w").set(vector_of({5}));
  EXPECT_THAT(predict(), ElementsAre(FloatNear(51, 1e-3)));
}

TEST(Executor, PreparesOnceAndKeepsOnlyWhatIsLive) {
  Program program;
  std::string last = program.add_data("x", DType::kFloat32, {1024}).name;
  for (int i = 0; i < 10; ++i) {
    last =
        program.append(Registry::global().get("add"), {{"x", {last}}, {"y", {"x"}}}).output("out");
  }
  program.append(create_op("mean", {{"x", {last}}}, {{"out", {"loss"}}}));
  gradients(program, "loss", {"add_1"});
  const Tensor x(DType::kFloat32, {1024});
  const std::array feeds{Feed{program.index("x"), x.view(), false}};
  const std::array forward{program.index(last)};
  const std::array gradient{program.index("add_1@GRAD")};

  Executor executor;
  const auto plan = executor.prepare(program, feeds, forward);
  EXPECT_EQ(plan->step_count(), 10);
  EXPECT_EQ(plan->workspace_bytes(), 4096);
  // The gradients read no forward value, so no forward op runs.
  EXPECT_EQ(executor.prepare(program, feeds, gradient)->step_count(), 11);
  EXPECT_EQ(executor.prepare(program, feeds, forward), plan);
  program.append(binary("add", "x", "x", "more"));
  EXPECT_NE(executor.prepare(program, feeds, forward), plan);
}

TEST(Program, IsUnchangedByANetThatFails) {
  Program program;
  program.add_data("x", DType::kFloat32, {2});
  const std::string before = program.debug_string();
  EXPECT_REFUSED(
      program.append(create_net({binary("add", "x", "x", "y"), binary("add", "y", "y", "x")})),
      "already has a variable named 'x'");
  EXPECT_EQ(program.debug_string(), before);
  EXPECT_FALSE(program.find("y"));
}

TEST(Packer, NeverOverlapsLiveBuffersAndJoinsGaps) {
  Packer packer;
  std::mt19937 random(0);
  std::map<Index, Index> live;
  for (int i = 0; i < 5000; ++i) {
    if (live.size() > random() % 40) {
      const auto dying = std::next(live.begin(), static_cast<Index>(random() % live.size()));
      packer.give_back(dying->first, dying->second);
      live.erase(dying);
    }
    const auto bytes = static_cast<Index>(random() % (i % 2 == 0 ? 1000 : 50'000));
    const Index taken = packer.take(bytes);
    ASSERT_EQ(taken % (bytes >= 32768 ? 4096 : 64), 0);
    ASSERT_TRUE(live.emplace(taken, bytes).second);
    Index end = 0;
    for (const auto& [offset, size] : live) ASSERT_LE(std::exchange(end, offset + size), offset);
    ASSERT_LE(end, packer.size());
  }
  for (const auto& [offset, size] : live) packer.give_back(offset, size);
  EXPECT_EQ(packer.take(packer.size()), 0);
}

}  // namespace
}  // namespace opsmith
