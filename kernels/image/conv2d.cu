#include "ops/conv2d.h"

#include "image/cudnn.cuh"
#include "opsmith/compose.h"

namespace opsmith::kernels {

template <typename T, typename Args>
Convolution convolution_of(const Args& args, Span<Index> out) {
  const auto dims = [](Span<Index> shape) {
    return std::array{shape[0], shape[1], shape[2], shape[3]};
  };
  const auto pair = [](Span<Index> both) { return std::array{both[0], both[1]}; };
  return {kDType<T>,         dims(args.x.shape()), dims(args.filter.shape()), dims(out),
          pair(args.stride), pair(args.padding),   pair(args.dilation),       args.groups};
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void conv2d(const CudaContext& ctx, const Conv2dArgs<T>& args) {
  if (args.out.size() == 0) return;
  // The sums are added to the bias, so that they are rounded once.
  if (args.bias) ctx.copy(sdk::reshape(ctx, args.bias, {args.M, 1, 1}).tensor(), args.out.tensor());
  if (args.x.size() != 0) {
    convolve(ctx, kernels::convolution_of<T>(args, args.out.shape()), kernels::ConvResult::kOut,
             args.x.data(), args.filter.data(), args.out.data(), /*accumulate=*/args.bias.wanted());
  } else if (!args.bias) {
    ctx.clear(args.out.data(), args.out.size());
  }
}

template <typename T>
void conv2d_grad(const CudaContext& ctx, const Conv2dGradArgs<T>& args) {
  using kernels::ConvResult;
  const auto compute = [&](const Out<T>& grad, ConvResult result) {
    if (!grad || grad.size() == 0) return;
    if (args.x.size() == 0 || args.out_grad.size() == 0) return ctx.clear(grad.data(), grad.size());
    const bool is_of_x = result == ConvResult::kXGrad;
    convolve(ctx, kernels::convolution_of<T>(args, args.out_grad.shape()), result,
             is_of_x ? grad.data() : args.x.data(), is_of_x ? args.filter.data() : grad.data(),
             args.out_grad.data());
  };
  compute(args.x_grad, ConvResult::kXGrad);
  compute(args.filter_grad, ConvResult::kFilterGrad);
  if (!args.bias_grad) return;
  const auto bias_grad = sdk::reshape(ctx, args.bias_grad, {args.M, 1, 1});
  ctx.reduce(kOpsmithReduceSum, args.out_grad.tensor(), bias_grad.tensor());
}

}  // namespace opsmith::ops
