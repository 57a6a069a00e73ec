#include "core/eager.h"

#include "opsmith/ops/reshape.h"
#include "opsmith/ops/split.h"
#include "opsmith/ops/split_lod_tensor.h"
#include "refused.h"

namespace opsmith {
namespace {

using ::testing::ElementsAre;

template <typename T>
std::vector<T> elements(const Tensor& tensor) {
  const auto values = tensor.values<T>();
  return {values.begin(), values.end()};
}

TEST(Eager, ReshapeSharesADenseTensor) {
  const auto x = Tensor::from<float>({4}, {1, 2, 3, 4});
  const Tensor square = ops::reshape(x, {2, -1});
  EXPECT_EQ(show(square.shape()), "[2, 2]");
  EXPECT_EQ(square.data<float>(), x.data<float>());
  EXPECT_REFUSED(x.reshaped({5}), "cannot fill");
}

TEST(Eager, AListOutputIsAVector) {
  const Tensors parts = ops::split(Tensor::from<float>({3}, {1, 2, 3}), {1, 2});
  ASSERT_EQ(parts.size(), 2);
  EXPECT_THAT(elements<float>(parts[1]), ElementsAre(2, 3));
}

TEST(Eager, DynamicOutputsHaveTheirRealShapes) {
  const auto x = Tensor::from<float>({3}, {1, 2, 3});
  const auto mask = Tensor::from<bool>({3}, {true, false, true});
  const auto [on_true, on_false, true_offsets, false_offsets] = ops::split_lod_tensor(x, mask);
  EXPECT_THAT(elements<float>(on_true), ElementsAre(1, 3));
  EXPECT_THAT(elements<float>(on_false), ElementsAre(2));
  EXPECT_FALSE(true_offsets.defined());
}

TEST(Eager, ADynamicCallCanRunAgainWithALargerResult) {
  const Op op(entries::lib_opsmith::op_split_lod_tensor, "opsmith");
  const auto x = Tensor::from<float>({2}, {1, 2});
  const auto mask = Tensor::from<bool>({2}, {false, false});
  Arena arena;
  Call call(op, arena);
  call.set_input(0, x.view());
  call.set_input(1, mask.view());
  call.infer();
  const Tensors outputs[] = {allocate_output(call, 0), allocate_output(call, 1)};
  call.run(DeviceContext());
  EXPECT_EQ(show(shape_of(call.output(0)[0])), "[0]");
  mask.data<bool>()[0] = mask.data<bool>()[1] = true;
  call.run(DeviceContext());
  EXPECT_EQ(show(shape_of(call.output(0)[0])), "[2]");
  EXPECT_THAT(elements<float>(outputs[0][0]), ElementsAre(1, 2));
  call.forget_dynamic_dims();
  EXPECT_EQ(call.output(0)[0].shape[0], OPSMITH_UNKNOWN);
}

}  // namespace
}  // namespace opsmith
