#include "ops/slice.h"

#include "shape/move.h"

namespace opsmith::ops {

template <typename T>
void slice(const auto& ctx, const SliceArgs<T>& args) {
  using kernels::Strided;
  kernels::copy(ctx, Strided(args.x).sliced(args.axes, args.first, args.counts, args.stride),
                Strided(args.out));
}

template <typename T>
void slice_grad(const auto& ctx, const SliceGradArgs<T>& args) {
  using kernels::Strided;
  kernels::clear(ctx, args.x_grad.data(), args.x_grad.size() * sizeof(T));
  kernels::copy(ctx, Strided(args.out_grad),
                Strided(args.x_grad).sliced(args.axes, args.first, args.counts, args.stride));
}

}  // namespace opsmith::ops
