// `mul` and its gradient as products, on any device.
#pragma once

#include "linalg/products.h"
#include "ops/mul.h"

namespace opsmith::kernels {

// The matrix whose rows are the first `leading` axes.
template <typename T>
Batch<T> flattened(View<T> tensor, Index leading) {
  const Index cols = tensor.extent(leading, tensor.rank());
  return {tensor, /*rank=*/0, {tensor.data(), tensor.extent(0, leading), cols}};
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename AnyContext, typename T>
void mul(const AnyContext& ctx, const MulArgs<T>& args) {
  using kernels::flattened;
  multiply_batches(ctx, flattened(args.x, args.x_num_col_dims),
                   flattened(args.y, args.y_num_col_dims),
                   flattened(args.out, args.x_num_col_dims));
}

template <typename AnyContext, typename T>
void mul_grad(const AnyContext& ctx, const MulGradArgs<T>& args) {
  using kernels::flattened;
  const auto out_grad = flattened(args.out_grad, args.x_num_col_dims);
  if (args.x_grad) {
    multiply_batches(ctx, out_grad, flattened(args.y, args.y_num_col_dims).transposed(),
                     flattened(args.x_grad, args.x_num_col_dims));
  }
  if (args.y_grad) {
    multiply_batches(ctx, flattened(args.x, args.x_num_col_dims).transposed(), out_grad,
                     flattened(args.y_grad, args.y_num_col_dims));
  }
}

}  // namespace opsmith::ops
