#include "ops/batch_norm.h"

#include "norm/channels.h"

namespace opsmith::kernels {

// Sets the mean and the variance of each channel.
//
// The sums are taken in float64 about the channel's first element, which leaves digits to spare for
// any narrower type. For float64 they are taken again, about the mean.
template <typename T>
void batch_moments(const CpuContext& ctx, const ops::BatchNormArgs<T>& args, double* means,
                   double* variances) {
  const Channels<T> channels(ctx, args.outer, args.C, args.inner);
  const Scratch<ChannelSums> sums(ctx, args.C);
  for (Index c = 0; c < args.C; ++c) means[c] = static_cast<Acc<T>>(args.x[c * args.inner]);
  for (int pass = 0; pass < (std::is_same_v<T, double> ? 2 : 1); ++pass) {
    channels.sum(args.x.data(), nullptr, means, sums.data());
    for (Index c = 0; c < args.C; ++c) {
      const Moments found =
          moments(sums[c], means[c], static_cast<double>(args.outer * args.inner));
      means[c] = found.mean;
      variances[c] = found.variance;
    }
  }
}

template <typename T>
double value_or(In<T> tensor, Index i, double otherwise) {
  return tensor ? static_cast<Acc<T>>(tensor[i]) : otherwise;
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void batch_norm(const CpuContext& ctx, const BatchNormArgs<T>& args) {
  using A = Acc<T>;
  if (args.x.size() == 0) {
    for (Index c = 0; c < args.C; ++c) args.centre[c] = args.inverse_std[c] = 0;
    return;
  }
  const Scratch<double> variances(ctx, args.C);
  const Scratch<kernels::ChannelTerms<A>> terms(ctx, args.C);
  if (args.training) kernels::batch_moments(ctx, args, args.centre.data(), variances.data());
  const auto count = static_cast<double>(args.outer * args.inner);
  for (Index c = 0; c < args.C; ++c) {
    if (!args.training) {
      args.centre[c] = args.running_mean[c];
      variances[c] = args.running_var[c];
    } else if (args.running_mean) {
      const double unbiased = variances[c] * count / (count - 1);
      args.running_mean[c] =
          static_cast<A>(kernels::blend(args.running_mean[c], args.centre[c], args.momentum));
      args.running_var[c] =
          static_cast<A>(kernels::blend(args.running_var[c], unbiased, args.momentum));
    }
    args.inverse_std[c] = 1 / __builtin_sqrt(variances[c] + args.eps);
    const double scale = args.inverse_std[c] * kernels::value_or(args.weight, c, 1);
    terms[c] = kernels::channel_terms<A>(args.centre[c], scale, kernels::value_or(args.bias, c, 0));
  }
  const kernels::Channels<T> channels(ctx, args.outer, args.C, args.inner);
  channels.map(args.x.data(), nullptr, terms.data(), args.out.data());
}

template <typename T>
void batch_norm_grad(const CpuContext& ctx, const BatchNormGradArgs<T>& args) {
  using A = Acc<T>;
  const Scratch<kernels::ChannelSums> sums(ctx, args.C);
  const auto store_sums = [&] {
    for (Index c = 0; c < args.C; ++c) {
      const double weight_grad = sums[c].weighted * args.inverse_std[c];
      if (args.weight_grad) args.weight_grad[c] = static_cast<A>(weight_grad);
      if (args.bias_grad) args.bias_grad[c] = static_cast<A>(sums[c].plain);
    }
  };
  if (args.x.size() == 0) {
    for (Index c = 0; c < args.C; ++c) sums[c] = {};
    return store_sums();
  }
  const kernels::Channels<T> channels(ctx, args.outer, args.C, args.inner);
  if (args.training || args.weight_grad || args.bias_grad) {
    channels.sum(args.x.data(), args.out_grad.data(), args.centre.data(), sums.data());
    store_sums();
  }
  if (!args.x_grad) return;
  const Scratch<kernels::ChannelTerms<A>> terms(ctx, args.C);
  const auto count = static_cast<double>(args.outer * args.inner);
  for (Index c = 0; c < args.C; ++c) {
    const double weight = kernels::value_or(args.weight, c, 1);
    terms[c] = kernels::gradient_terms<A>(args.training ? sums[c] : kernels::ChannelSums{},
                                          args.centre[c], args.inverse_std[c], weight, count);
  }
  channels.map(args.training ? args.x.data() : nullptr, args.out_grad.data(), terms.data(),
               args.x_grad.data());
}

}  // namespace opsmith::ops
