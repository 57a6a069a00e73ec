#include "ops/merge_lod_tensor.h"

#include "sequence/routing.cuh"

namespace opsmith::kernels {

template <typename Args>
DeviceRouting routing_of_sides(const CudaContext& ctx, const Args& args) {
  return {ctx, args.mask, Indices(args.true_offsets), Indices(args.false_offsets),
          args.true_offsets ? args.true_count : args.true_rows};
}

template <typename I>
void write_offsets(const CudaContext& ctx, Indices starts, I* offsets, Index count) {
  ctx.for_each(count, [=] __device__(Index i) { offsets[i] = static_cast<I>(starts[i]); });
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T, typename I>
void merge_lod_tensor(const CudaContext& ctx, const MergeLodTensorArgs<T, I>& args) {
  const Index rows = args.out.dim(0);
  if (args.offsets && static_cast<I>(rows) != rows) {
    ctx.fail("the result has {} rows, too many for int32 offsets", {rows});
  }
  const kernels::DeviceRouting routing = kernels::routing_of_sides(ctx, args);
  routing.move(args.out, args.in_true, args.in_false);
  if (args.offsets) kernels::write_offsets(ctx, routing.starts(), args.offsets.data(), args.S + 1);
}

template <typename T, typename I>
void merge_lod_tensor_grad(const CudaContext& ctx, const MergeLodTensorGradArgs<T, I>& args) {
  kernels::routing_of_sides(ctx, args).move(args.out_grad, args.in_true_grad, args.in_false_grad);
}

}  // namespace opsmith::ops
