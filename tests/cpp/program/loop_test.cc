// Loops and sequences, with no Python.
#include "program/backward.h"
#include "program/desc.h"
#include "program/executor.h"
#include "testing.h"

OPSMITH_USE_BACKWARD_OPS();
OPSMITH_USE_OP(add);
OPSMITH_USE_OP(less);
OPSMITH_USE_OP(multiply);
OPSMITH_USE_OP(static_rnn);
OPSMITH_USE_OP(while_loop);

namespace opsmith {
namespace {

Tensor scalar(float value) { return Tensor::from<float>({}, {value}); }

// h = h * w + x for each x of xs, from h = first. `hs` has every h.
OperatorPtr horner() {
  return std::make_shared<LoopOp>(
      LoopOp::Kind::kStaticRnn, Slots{{"sequences", {"xs"}}, {"initial", {"first"}}},
      Slots{{"final", {"last"}}, {"stacked", {"hs"}}, {"tape", {"tape"}}},
      Body{{"x", "h"},
           {binary("multiply", "h", "w", "hw"), binary("add", "hw", "x", "next")},
           {"next", "next"}});
}

TEST(LoopOp, RunsAndIsDifferentiatedInANet) {
  const OperatorPtr loop = horner();
  EXPECT_EQ(loop->inputs("captured"), Names{"w"});
  const NetOp net({loop, backward(loop, {"last"}).net});
  Scope scope;
  scope.var("xs").set(vector_of({3, 4}));
  scope.var("first").set(scalar(1));
  scope.var("w").set(scalar(10));
  scope.var("last@GRAD").set(scalar(1));
  net.run(scope, DeviceContext());
  EXPECT_EQ(floats(scope, "hs"), (Floats{13, 134}));
  EXPECT_EQ(floats(scope, "xs@GRAD"), (Floats{10, 1}));
  EXPECT_EQ(floats(scope, "first@GRAD"), Floats{100});
  EXPECT_EQ(floats(scope, "w@GRAD"), Floats{23});
  EXPECT_EQ(scope.find("hw"), nullptr);

  scope.var("xs").set(vector_of({}));
  net.run(scope, DeviceContext());
  EXPECT_EQ(floats(scope, "hs"), Floats{});
  EXPECT_EQ(floats(scope, "xs@GRAD"), Floats{});
  EXPECT_EQ(floats(scope, "first@GRAD"), Floats{1});
  EXPECT_EQ(floats(scope, "w@GRAD"), Floats{0});
}

TEST(LoopOp, RunsInANetOnCuda) {
  if (cuda::device_count() == 0) GTEST_SKIP() << "there is no CUDA device";
  const Place gpu = Place::parse("cuda");
  const OperatorPtr loop = horner();
  Scope scope;
  scope.var("xs").set(vector_of({3, 4}).to(gpu));
  for (const char* name : {"first", "last@GRAD"}) scope.var(name).set(scalar(1).to(gpu));
  scope.var("w").set(scalar(10).to(gpu));
  NetOp({loop, backward(loop, {"last"}).net}).run(scope, DeviceContext(gpu));
  EXPECT_EQ(floats(scope.at("hs").get<Tensor>().to(Place())), (Floats{13, 134}));
  EXPECT_EQ(floats(scope.at("w@GRAD").get<Tensor>().to(Place())), Floats{23});
}

TEST(LoopOp, RefusesABodyThatDoesNotFit) {
  const auto make = [](Body body) {
    return LoopOp(LoopOp::Kind::kStaticRnn, {{"sequences", {"xs"}}},
                  {{"stacked", {"ys"}}, {"tape", {"tape"}}}, std::move(body));
  };
  EXPECT_REFUSED(make({{}, {}, {"x"}}), "must take 1 arguments, but takes 0");
  EXPECT_REFUSED(make({{"x"}, {}, {}}), "must give 1 results, but gives 0");
}

TEST(Program, BuildsAWhileAroundALoopOfItsOwnMaking) {
  Program program;
  program.add_data("xs", DType::kFloat32, {OPSMITH_UNKNOWN});
  for (const char* name : {"start", "w", "limit"}) program.add_data(name, DType::kFloat32, {});
  program.append(binary("less", "start", "limit", "begins"));
  program.open_loop();
  const std::string y = program.add_memory("start").name;
  program.append(binary("add", y.c_str(), y.c_str(), "first"));
  program.append(horner());
  program.append(binary("less", "last", "limit", "goes_on"));
  program.update_memory(y, "last");
  const std::string result = program.close_while("begins", "goes_on").finals()[0];
  Names fetch = gradients(program, result, {"start", "w", "xs"});
  fetch.push_back(result);

  // y = 2 * y * w + 1 takes 1 to 7 and then to 43.
  Profile profile;
  const auto results = Executor().run(
      parse_program(serialize(program)),
      {{"xs", vector_of({1})}, {"start", scalar(1)}, {"w", scalar(3)}, {"limit", scalar(10)}},
      fetch, {&profile});
  EXPECT_EQ(floats(results[0]), Floats{36});
  EXPECT_EQ(floats(results[1]), Floats{26});
  EXPECT_EQ(floats(results[2]), Floats{7});
  EXPECT_EQ(floats(results[3]), Floats{43});
  EXPECT_EQ(profile.entries()[1].calls, 2);
}

TEST(LoDTensor, ChecksItsOffsets) {
  const Tensor rows = vector_of({1, 2, 3});
  EXPECT_EQ(LoDTensor(rows, {{0, 0, 2}, {0, 1, 3}}).lod().size(), 2);
  EXPECT_REFUSED(LoDTensor(rows, {{1, 3}}), "must start with 0");
  EXPECT_REFUSED(LoDTensor(rows, {{0, 2, 1, 3}}), "falls from 2 to 1");
  EXPECT_REFUSED(LoDTensor(rows, {{0, 2}}), "the number of rows is 3");
  EXPECT_REFUSED(LoDTensor(rows, {{0, 3}, {0, 3}}), "sequences in the next level is 1");
}

TEST(LoDTensor, IsFedAndFetched) {
  Program program;
  program.add_data("x", DType::kFloat32, {OPSMITH_UNKNOWN}, /*lod_level=*/1);
  program.append(binary("add", "x", "x", "y"));
  const auto x = LoDTensor::from_sequences({vector_of({1, 2}), vector_of({}), vector_of({3})});
  const LoDTensor y = Executor().run(program, {{"x", x}}, {"y"})[0];
  EXPECT_EQ(floats(y), (Floats{2, 4, 6}));
  EXPECT_EQ(y.lod(), (LoD{{0, 2, 2, 3}}));
}

}  // namespace
}  // namespace opsmith
