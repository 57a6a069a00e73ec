#include "ops/mul.h"

#include "linalg/batched.h"

namespace opsmith::kernels {

// The matrix whose rows are the first `leading` axes.
template <typename T>
Batch<T> flattened(View<T> tensor, Index leading) {
  const Index cols = tensor.extent(leading, tensor.rank());
  return {tensor, /*rank=*/0, {tensor.data(), tensor.extent(0, leading), cols}};
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void mul(const CpuContext& ctx, const MulArgs<T>& args) {
  using kernels::flattened;
  kernels::multiply_batches(ctx, flattened(args.x, args.x_num_col_dims),
                            flattened(args.y, args.y_num_col_dims),
                            flattened(args.out, args.x_num_col_dims));
}

template <typename T>
void mul_grad(const CpuContext& ctx, const MulGradArgs<T>& args) {
  using kernels::flattened;
  const auto out_grad = flattened(args.out_grad, args.x_num_col_dims);
  if (args.x_grad) {
    kernels::multiply_batches(ctx, out_grad, flattened(args.y, args.y_num_col_dims).transposed(),
                              flattened(args.x_grad, args.x_num_col_dims));
  }
  if (args.y_grad) {
    kernels::multiply_batches(ctx, flattened(args.x, args.x_num_col_dims).transposed(), out_grad,
                              flattened(args.y_grad, args.y_num_col_dims));
  }
}

}  // namespace opsmith::ops
