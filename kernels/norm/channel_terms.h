// The arithmetic that batch_norm does once for each channel, in float64. It serves every device.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::kernels {

// The sums over a channel of `a` and of `a * (x - shift)`, where `a` is the output's gradient, or
// for the statistics `x - shift` itself.
struct ChannelSums {
  double plain = 0;
  double weighted = 0;
};

struct Moments {
  double mean;
  double variance;
};

constexpr Moments moments(const ChannelSums& sums, double shift, double count) {
  const double offset = sums.plain / count;
  const double variance = sums.weighted / count - offset * offset;
  return {shift + offset, variance < 0 ? 0 : variance};
}

constexpr double blend(double running, double latest, double momentum) {
  return (1 - momentum) * running + momentum * latest;
}

// Each result is `(x - centre) * scale + shift`, plus in a gradient `out_grad * gain`.
template <typename A>
struct ChannelTerms {
  A centre;
  A scale;
  A shift;
  A gain;
};

// What rounding takes from the mean goes into the shift.
template <typename A>
constexpr ChannelTerms<A> channel_terms(double mean, double scale, double shift, double gain = 0) {
  const auto centre = static_cast<A>(mean);
  return {centre, static_cast<A>(scale), static_cast<A>(shift - (mean - centre) * scale),
          static_cast<A>(gain)};
}

// The terms of the gradient of `x` in training, where it also moves the statistics.
template <typename A>
constexpr ChannelTerms<A> gradient_terms(const ChannelSums& sums, double mean, double inverse_std,
                                         double weight, double count) {
  const double gain = weight * inverse_std;
  return channel_terms<A>(mean, -gain * inverse_std * inverse_std * sums.weighted / count,
                          -gain * sums.plain / count, gain);
}

}  // namespace opsmith::kernels
