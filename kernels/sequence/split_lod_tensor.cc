#include "ops/split_lod_tensor.h"

#include "sequence/routing.h"

namespace opsmith::ops {

template <typename T, typename I>
void split_lod_tensor(const CpuContext& ctx, const SplitLodTensorArgs<T, I>& args) {
  const kernels::Routing routing(ctx, args.mask, args.offsets);
  routing.move(args.x, args.out_true, args.out_false);
  args.true_rows.set(routing.start(args.S, true));
  args.false_rows.set(routing.start(args.S, false));
  if (!args.offsets) return;
  const auto write_offsets = [&](bool side, const Out<I>& offsets, const DynamicDim& size) {
    Index count = 0;
    for (Index i = 0; i <= args.S; ++i) {
      if (i == args.S || args.mask[i] == side)
        offsets[count++] = static_cast<I>(routing.start(i, side));
    }
    size.set(count);
  };
  write_offsets(true, args.true_offsets, args.true_bounds);
  write_offsets(false, args.false_offsets, args.false_bounds);
}

template <typename T, typename I>
void split_lod_tensor_grad(const CpuContext& ctx, const SplitLodTensorGradArgs<T, I>& args) {
  const kernels::Routing routing(ctx, args.mask, args.offsets);
  const Index trues = routing.start(args.S, true);
  if (args.true_rows != trues || args.false_rows != args.N - trues) {
    ctx.fail("the gradients have {} and {} rows, but the mask routes {} and {}",
             {args.true_rows, args.false_rows, trues, args.N - trues});
  }
  routing.move(args.x_grad, args.out_true_grad, args.out_false_grad);
}

}  // namespace opsmith::ops
