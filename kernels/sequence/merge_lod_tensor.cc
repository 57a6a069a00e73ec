#include "ops/merge_lod_tensor.h"

#include "sequence/routing.h"

namespace opsmith::ops {

template <typename Args>
kernels::Routing routing_of_sides(const CpuContext& ctx, const Args& args) {
  return {ctx, args.mask, args.true_offsets, args.false_offsets,
          args.true_offsets ? args.true_count : args.true_rows};
}

template <typename T, typename I>
void merge_lod_tensor(const CpuContext& ctx, const MergeLodTensorArgs<T, I>& args) {
  const Index rows = args.out.dim(0);
  if (args.offsets && static_cast<I>(rows) != rows) {
    ctx.fail("the result has {} rows, too many for int32 offsets", {rows});
  }
  const kernels::Routing routing = routing_of_sides(ctx, args);
  routing.move(args.out, args.in_true, args.in_false);
  if (!args.offsets) return;
  for (Index i = 0; i <= args.S; ++i) args.offsets[i] = static_cast<I>(routing.start(i));
}

template <typename T, typename I>
void merge_lod_tensor_grad(const CpuContext& ctx, const MergeLodTensorGradArgs<T, I>& args) {
  routing_of_sides(ctx, args).move(args.out_grad, args.in_true_grad, args.in_false_grad);
}

}  // namespace opsmith::ops
