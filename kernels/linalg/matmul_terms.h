// `matmul` and its gradient as products, on any device.
#pragma once

#include "linalg/products.h"
#include "ops/matmul.h"

namespace opsmith::ops {

template <typename AnyContext, typename T>
void matmul(const AnyContext& ctx, const MatmulArgs<T>& args) {
  using kernels::as_batch;
  const bool has_rows = args.x.rank() > 1;
  const bool has_cols = args.y.rank() > 1;
  multiply_batches(ctx, as_batch(args.x, has_rows, true), as_batch(args.y, true, has_cols),
                   as_batch(args.out, has_rows, has_cols));
}

template <typename AnyContext, typename T>
void matmul_grad(const AnyContext& ctx, const MatmulGradArgs<T>& args) {
  using kernels::as_batch;
  const bool has_rows = args.x.rank() > 1;
  const bool has_cols = args.y.rank() > 1;
  const auto out_grad = as_batch(args.out_grad, has_rows, has_cols);
  if (args.x_grad) {
    multiply_batches(ctx, out_grad, as_batch(args.y, true, has_cols).transposed(),
                     as_batch(args.x_grad, has_rows, true));
  }
  if (args.y_grad) {
    multiply_batches(ctx, as_batch(args.x, has_rows, true).transposed(), out_grad,
                     as_batch(args.y_grad, true, has_cols));
  }
}

}  // namespace opsmith::ops
