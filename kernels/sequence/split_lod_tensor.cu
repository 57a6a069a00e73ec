#include "ops/split_lod_tensor.h"

#include "sequence/routing.cuh"

namespace opsmith::kernels {

template <typename I>
struct SplitOffsets {
  const bool* mask;
  Index count;
  const TrueCounts* before;
  const I* offsets;
  I* true_offsets;
  I* false_offsets;

  __device__ void operator()(Index i) const {
    const TrueCounts trues = before[i];
    if (i == count || mask[i]) true_offsets[trues.sequences] = static_cast<I>(trues.rows);
    if (i == count || !mask[i])
      false_offsets[i - trues.sequences] = static_cast<I>(offsets[i] - trues.rows);
  }
};

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T, typename I>
void split_lod_tensor(const CudaContext& ctx, const SplitLodTensorArgs<T, I>& args) {
  const kernels::DeviceRouting routing(ctx, args.mask, kernels::Indices(args.offsets));
  routing.move(args.x, args.out_true, args.out_false);
  if (args.offsets) {
    ctx.for_each(args.S + 1, kernels::SplitOffsets<I>{args.mask.data(), args.S, routing.before(),
                                                      args.offsets.data(), args.true_offsets.data(),
                                                      args.false_offsets.data()});
  }
  const kernels::TrueCounts trues = ctx.read_back(routing.before() + args.S);
  args.true_rows.set(trues.rows);
  args.false_rows.set(args.N - trues.rows);
  args.true_bounds.set(trues.sequences + 1);
  args.false_bounds.set(args.S - trues.sequences + 1);
}

template <typename T, typename I>
void split_lod_tensor_grad(const CudaContext& ctx, const SplitLodTensorGradArgs<T, I>& args) {
  const Index given = args.true_rows + args.false_rows;
  const Index rows = args.N;
  if (given != rows) ctx.fail("the gradients have {} rows, but the mask routes {}", {given, rows});
  const kernels::DeviceRouting routing(ctx, args.mask, kernels::Indices(args.offsets));
  routing.expect_true_rows(args.true_rows);
  routing.move(args.x_grad, args.out_true_grad, args.out_false_grad);
}

}  // namespace opsmith::ops
