// CUDA from C++, linked statically.
#include <gtest/gtest.h>

#include "../refused.h"
#include "core/eager.h"
#include "core/registry.h"
#include "opsmith/ops/add.h"
#include "opsmith/ops/floor_divide.h"
#include "opsmith/ops/matmul.h"
#include "program/executor.h"

OPSMITH_USE_OP(multiply);

namespace opsmith {
namespace {

using ::testing::ElementsAre;

class Cuda : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cuda::device_count() == 0) GTEST_SKIP() << "there is no CUDA device";
  }

  template <typename T = float>
  static Tensor on_device(Span<Index> shape, std::initializer_list<T> values) {
    return Tensor::from<T>(shape, values).to(Place::parse("cuda"));
  }

  static std::vector<float> values(const Tensor& tensor) {
    const Tensor host = tensor.to(Place());
    return {host.values<float>().begin(), host.values<float>().end()};
  }
};

TEST_F(Cuda, TypedFunctionsFollowTheirInputs) {
  const Tensor x = on_device<float>({2, 2}, {1, 2, 3, 4});
  const Tensor result = ops::add(ops::matmul(x, x.transposed()), x);
  EXPECT_EQ(result.place().name(), "cuda:0");
  EXPECT_THAT(values(result), ElementsAre(6, 13, 14, 29));
  EXPECT_REFUSED(result.values<float>(), "the tensor is on a GPU");
  EXPECT_REFUSED(ops::add(x, x.to(Place())), "y is on cpu, but x is on cuda:0");
}

TEST_F(Cuda, AGraphReplaysCallsAndGradients) {
  const Tensor x = on_device<float>({3}, {1, 2, 3});
  const std::vector<Tensors> inputs{{x}, {on_device<float>({}, {2})}};
  const std::vector<Tensors> upstream{{x}};
  const Op& multiply = Registry::global().get("multiply");
  const cuda::Stream stream;
  const cuda::Graph graph(stream, [&](cuda::Stream capturing) {
    const DeviceContext context(capturing);
    context.copy(vjp(multiply, inputs, upstream, {}, context)[0][0].view(), x.view());
  });
  EXPECT_THAT(values(x), ElementsAre(1, 2, 3));
  graph.launch();
  graph.launch();
  EXPECT_THAT(values(x), ElementsAre(4, 8, 12));
}

TEST_F(Cuda, ABadValueRaisesWhenItsResultIsRead) {
  const Tensor zero = on_device<std::int32_t>({1}, {0});
  const Tensor quotient = ops::floor_divide(zero, zero);
  EXPECT_REFUSED(quotient.to(Place()), "integer division by zero");
}

TEST_F(Cuda, AnExecutorReplaysItsSteadyRuns) {
  Program program(/*seed=*/0);
  program.add_data("x", DType::kFloat32, {2});
  program.append(create_op("multiply", {{"x", {"x"}}, {"y", {"x"}}}, {{"out", {"square"}}}));
  Executor executor(Place::parse("cuda"));
  for (const float x : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
    const std::map<std::string, Tensor> feed{{"x", Tensor::from<float>({2}, {x, -1})}};
    EXPECT_THAT(values(executor.run(program, feed, {"square"})[0]), ElementsAre(x * x, 1));
  }
  EXPECT_EQ(executor.replayed_runs(), 3);
}

}  // namespace
}  // namespace opsmith
