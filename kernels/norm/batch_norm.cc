#include "ops/batch_norm.h"

#include "norm/channels.h"

namespace opsmith::ops {

template <typename T>
void batch_norm(const CpuContext& ctx, const BatchNormArgs<T>& args) {
  if (args.x.size() == 0) {
    for (Index c = 0; c < args.C; ++c) args.centre[c] = args.inverse_std[c] = 0;
    return;
  }
  const kernels::Channels<T> channels(ctx, args.outer, args.C, args.inner);
  const kernels::ChannelRule<T> rule(args);
  const Scratch<kernels::ChannelTerms<Acc<T>>> terms(ctx, args.C);
  if (args.training) {
    const Scratch<kernels::ChannelSums> sums(ctx, args.C);
    double* shifts = rule.centre;
    for (Index c = 0; c < args.C; ++c)
      shifts[c] = kernels::shift_near(static_cast<Acc<T>>(args.x[c * args.inner]));
    if (rule.kSumsTwice) {
      channels.sum(args.x.data(), nullptr, shifts, sums.data());
      for (Index c = 0; c < args.C; ++c)
        shifts[c] = kernels::shift_near(rule.mean(sums[c], shifts[c]));
    }
    channels.sum(args.x.data(), nullptr, shifts, sums.data());
    for (Index c = 0; c < args.C; ++c) terms[c] = rule.train(c, sums[c], shifts[c]);
  } else {
    for (Index c = 0; c < args.C; ++c) terms[c] = rule.infer(c);
  }
  channels.map(args.x.data(), nullptr, terms.data(), args.out.data());
}

template <typename T>
void batch_norm_grad(const CpuContext& ctx, const BatchNormGradArgs<T>& args) {
  const kernels::ChannelGradRule<T> rule(args);
  if (args.x.size() == 0) {
    for (Index c = 0; c < args.C; ++c) rule.finish(c, {});
    return;
  }
  const kernels::Channels<T> channels(ctx, args.outer, args.C, args.inner);
  const Scratch<kernels::ChannelSums> sums(ctx, args.C);
  const Scratch<kernels::ChannelTerms<Acc<T>>> terms(ctx, args.C);
  if (rule.needs_sums())
    channels.sum(args.x.data(), args.out_grad.data(), rule.centre, sums.data());
  for (Index c = 0; c < args.C; ++c) {
    terms[c] = rule.finish(c, rule.needs_sums() ? sums[c] : kernels::ChannelSums{});
  }
  if (!args.x_grad) return;
  channels.map(args.training ? args.x.data() : nullptr, args.out_grad.data(), terms.data(),
               args.x_grad.data());
}

}  // namespace opsmith::ops
