// Scopes, operators, nets, their messages, and the typed functions.
#include "core/eager.h"
#include "core/registry.h"
#include "opsmith/ops/add.h"
#include "opsmith/ops/fill_constant.h"
#include "opsmith/ops/sgd.h"
#include "opsmith/ops/sum.h"
#include "program/desc.h"
#include "program/framework.pb.h"
#include "testing.h"

OPSMITH_USE_OP(add);
OPSMITH_USE_OP(multiply);
OPSMITH_USE_OP(sgd);
OPSMITH_USE_OP(sum);

namespace opsmith {
namespace {

TEST(Scope, CreatesLocallyAndLooksUpward) {
  Scope root;
  root.var("a").set(1);
  Scope& child = root.new_scope();
  EXPECT_EQ(child.at("a").get<int>(), 1);
  child.var("a").set(2);
  child.var("b");
  EXPECT_EQ(child.at("a").get<int>(), 2);
  EXPECT_EQ(root.at("a").get<int>(), 1);
  EXPECT_EQ(root.find("b"), nullptr);
}

TEST(Scope, OwnsItsChildren) {
  Scope root;
  const auto value = std::make_shared<int>();
  Scope& child = root.new_scope();
  child.new_scope().var("a").set(value);
  EXPECT_EQ(value.use_count(), 2);
  root.drop(child);
  EXPECT_EQ(value.use_count(), 1);
}

TEST(Scope, ChecksTypesAndNames) {
  Scope scope;
  EXPECT_REFUSED(scope.var("count").get<int>(), "'count' holds nothing, not int");
  scope.var("count").set(1);
  EXPECT_REFUSED(scope.at("count").get<Tensor>(), "holds int, not opsmith::Tensor");
  EXPECT_REFUSED(scope.var("count").set(1.0), "holds int, not double");
  EXPECT_REFUSED(scope.at("cuont"), "did you mean 'count'");
}

TEST(Operator, IsCompleteOnceMade) {
  const auto op = create_op("sum", {{"x", {"a"}}}, {{"out", {"b"}}}, {{"axis", 0}});
  EXPECT_EQ(op->type(), "opsmith.sum");
  EXPECT_EQ(op->input("x"), "a");
  EXPECT_EQ(op->output("out"), "b");
  EXPECT_FALSE(op->attrs().get<bool>("keepdims"));
  EXPECT_EQ(op->clone()->debug_string(), "b = sum(x=a, axis=[0], keepdims=False)");
}

TEST(Operator, RefusesWhatItsOpDoesNotTake) {
  const Slots in{{"x", {"a"}}};
  const Slots out{{"out", {"b"}}};
  EXPECT_REFUSED(create_op("sun", in, out), "did you mean 'sum'");
  EXPECT_REFUSED(create_op("sum", {}, out), "the input x is missing");
  EXPECT_REFUSED(create_op("sum", in, {}), "the output out is missing");
  EXPECT_REFUSED(create_op("sum", {{"x", {"a", "c"}}}, out), "takes one variable");
  EXPECT_REFUSED(create_op("sum", in, {{"outs", {"b"}}}), "did you mean 'out'");
  EXPECT_REFUSED(create_op("sum", in, out, {{"axes", 0}}), "no attr named 'axes'");
  EXPECT_REFUSED(create_op("sum", in, out, {{"keepdims", "yes"}}), "needs the type bool");
}

TEST(Operator, ListsTheKernelsThatExist) {
  OpsmithOp entry = Registry::global().get("add").entry();
  entry.cuda_kernels = nullptr;
  const Op op(entry, "without_cuda");
  const Tensor a = vector_of({1});
  Arena arena;
  Call call(op, arena);
  call.set_input(0, a.view());
  call.set_input(1, a.view());
  call.infer();
  EXPECT_REFUSED(call.kernel({kOpsmithCuda}),
                 "no kernel for (cuda, T = float32); there are kernels for (cpu");
}

TEST(Operator, RefusesATensorOnAnotherDevice) {
  Scope scope;
  scope.var("a").set(vector_of({1}));
  EXPECT_REFUSED(binary("add", "a", "a", "b")->run(scope, DeviceContext(Place{kOpsmithCuda})),
                 "'a' is on cpu, but the run is on cuda:0");
}

TEST(NetOp, DerivesItsSlotsAndRunsInOrder) {
  const auto inner = create_net({binary("multiply", "h", "w", "h"), binary("add", "h", "x", "y")});
  const auto update =
      create_op("sgd", {{"param", {"w"}}, {"gradient", {"y"}}, {"learning_rate", {"rate"}}}, {});
  const NetOp net({binary("add", "x", "x", "h"), inner, update});
  EXPECT_EQ(inner->inputs("all"), (Names{"h", "w", "x"}));
  EXPECT_EQ(net.inputs("all"), (Names{"x", "w", "rate"}));
  EXPECT_EQ(net.outputs("all"), (Names{"h", "y", "w"}));

  Scope root;
  root.var("x").set(vector_of({1, 2}));
  root.var("w").set(vector_of({3, 4}));
  root.var("rate").set(Tensor::from<float>({}, {1}));
  Scope& local = root.new_scope();
  net.clone()->run(local, DeviceContext());
  EXPECT_EQ(floats(local, "y"), (Floats{7, 18}));
  EXPECT_EQ(floats(root, "w"), (Floats{-4, -14}));
  EXPECT_EQ(root.find("y"), nullptr);
}

TEST(NetOp, LimitsItsDepth) {
  OperatorPtr net = binary("add", "a", "a", "b");
  for (int depth = 0; depth < NetOp::kMaxDepth; ++depth) net = create_net({net});
  EXPECT_REFUSED(create_net({net}), "nest at most 100 deep");
}

TEST(Desc, DescribesAnOp) {
  const proto::OpProto sum = to_proto(Registry::global().get("sum"));
  EXPECT_EQ(sum.type(), "opsmith.sum");
  EXPECT_EQ(sum.version(), 1);
  EXPECT_EQ(sum.inputs(0).name(), "x");
  EXPECT_EQ(sum.attrs(1).type(), "bool");
  EXPECT_EQ(from_desc(sum.attrs(1).default_value()), Attribute(false));
  EXPECT_EQ(sum.checks_size(), 1);
}

TEST(Desc, CreatesAnOperatorOfTheSameVersion) {
  const auto op = create_op("sum", {{"x", {"a"}}}, {{"out", {"b"}}}, {{"axis", -1}});
  proto::OpDesc desc = to_desc(as_leaf(*op));
  EXPECT_EQ(desc.attrs_size(), 2);
  EXPECT_EQ(create_op(desc)->debug_string(), op->debug_string());
  desc.set_version(2);
  EXPECT_REFUSED(create_op(desc), "is for version 2 of opsmith.sum, but version 1 is loaded");
}

TEST(Desc, HoldsANetAsABlock) {
  Program program;
  program.add_data("x", DType::kFloat32, {OPSMITH_UNKNOWN});
  program.append(create_net({binary("add", "x", "x", "y")}));
  proto::ProgramDesc desc = to_desc(program);
  EXPECT_EQ(desc.blocks(0).ops(0).block(), 1);
  EXPECT_EQ(desc.blocks(1).parent(), 0);
  EXPECT_EQ(from_desc(desc).debug_string(), program.debug_string());
  desc.mutable_blocks(0)->mutable_ops(0)->set_block(0);
  EXPECT_REFUSED(from_desc(desc), "not an unused child");
  desc.set_format_version(2);
  EXPECT_REFUSED(from_desc(desc), "format version 2, but this runtime reads version 1");
}

TEST(TypedFunctions, TakeTensorsAndAttrs) {
  const Tensor twos = ops::fill_constant({2, 2}, 2);
  const Tensor total = ops::add(twos, vector_of({1, 2}));
  EXPECT_EQ(floats(total), (Floats{3, 4, 3, 4}));
  ops::sgd(total, twos, Tensor::from<float>({}, {0.5}));
  EXPECT_EQ(floats(ops::sum(total)), Floats{10});
  EXPECT_REFUSED(ops::add(twos, vector_of({1, 2, 3})), "add: ");
}

}  // namespace
}  // namespace opsmith
