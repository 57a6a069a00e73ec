#include "ops/transpose.h"

#include "shape/move.h"

namespace opsmith::ops {

template <typename T>
void transpose(const auto& ctx, const TransposeArgs<T>& args) {
  using kernels::Strided;
  kernels::copy(ctx, Strided(args.x).permuted(args.order), Strided(args.out));
}

template <typename T>
void transpose_grad(const auto& ctx, const TransposeGradArgs<T>& args) {
  using kernels::Strided;
  kernels::copy(ctx, Strided(args.out_grad), Strided(args.x_grad).permuted(args.order));
}

}  // namespace opsmith::ops
