#include "ops/batch_norm.h"

#include "norm/channels.cuh"

namespace opsmith::ops {

template <typename T>
void batch_norm(const CudaContext& ctx, const BatchNormArgs<T>& args) {
  using kernels::ChannelSums;
  if (args.x.size() == 0) {
    ctx.clear(args.centre.data(), args.C);
    return ctx.clear(args.inverse_std.data(), args.C);
  }
  const kernels::DeviceChannels<T> channels{ctx, args.outer, args.C, args.inner};
  const kernels::ChannelRule<T> rule(args);
  const Scratch<kernels::ChannelTerms<Acc<T>>> memory(ctx, args.C);
  auto* terms = memory.data();
  if (args.training) {
    kernels::Shifts<T> shifts{nullptr, args.x.data(), args.inner};
    if (rule.kSumsTwice) {
      channels.sum(shifts, nullptr, [=] __device__(Index c, ChannelSums sums) {
        rule.centre[c] = kernels::shift_near(rule.mean(sums, shifts[c]));
      });
      shifts.means = rule.centre;
    }
    channels.sum(shifts, nullptr, [=] __device__(Index c, ChannelSums sums) {
      terms[c] = rule.train(c, sums, shifts[c]);
    });
  } else {
    ctx.for_each(args.C, [=] __device__(Index c) { terms[c] = rule.infer(c); });
  }
  channels.map(args.x.data(), nullptr, terms, args.out.data());
}

template <typename T>
void batch_norm_grad(const CudaContext& ctx, const BatchNormGradArgs<T>& args) {
  const kernels::DeviceChannels<T> channels{ctx, args.outer, args.C, args.inner};
  const kernels::ChannelGradRule<T> rule(args);
  const Scratch<kernels::ChannelTerms<Acc<T>>> memory(ctx, args.C);
  auto* terms = memory.data();
  if (rule.needs_sums()) {
    channels.sum(
        {rule.centre, args.x.data(), args.inner}, args.out_grad.data(),
        [=] __device__(Index c, kernels::ChannelSums sums) { terms[c] = rule.finish(c, sums); });
  } else {
    ctx.for_each(args.C, [=] __device__(Index c) { terms[c] = rule.finish(c, {}); });
  }
  if (!args.x_grad || args.x.size() == 0) return;
  channels.map(args.training ? args.x.data() : nullptr, args.out_grad.data(), terms,
               args.x_grad.data());
}

}  // namespace opsmith::ops
