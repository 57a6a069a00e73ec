// The arithmetic that batch_norm does once for each channel, in float64. It serves every device.
#pragma once

#include <cmath>

#include "opsmith/args.h"

namespace opsmith::kernels {

// The sums over a channel of `a` and of `a * (x - shift)`, where `a` is the output's gradient, or
// for the statistics `x - shift` itself.
struct ChannelSums {
  double plain = 0;
  double weighted = 0;

  OPSMITH_HOST_DEVICE void operator+=(const ChannelSums& more) {
    plain += more.plain;
    weighted += more.weighted;
  }
};

// Each result is `(x - centre) * scale + shift`, plus in a gradient `out_grad * gain`.
template <typename A>
struct ChannelTerms {
  A centre;
  A scale;
  A shift;
  A gain;
};

// What rounding takes from the mean goes into the shift, unless an infinity would make that NaN.
template <typename A>
OPSMITH_HOST_DEVICE ChannelTerms<A> channel_terms(double mean, double scale, double shift,
                                                  double gain = 0) {
  const auto centre = static_cast<A>(mean);
  const double lost = (mean - centre) * scale;
  return {centre, static_cast<A>(scale), static_cast<A>(std::isfinite(lost) ? shift - lost : shift),
          static_cast<A>(gain)};
}

// What the statistics of a channel are summed about. An infinity would turn them all to NaN.
OPSMITH_HOST_DEVICE inline double shift_near(double value) {
  return std::isfinite(value) ? value : 0;
}

template <typename T>
T* data_or_null(View<T> tensor) {
  return tensor ? tensor.data() : nullptr;
}

template <typename T>
OPSMITH_HOST_DEVICE double value_or(const T* values, Index i, double otherwise) {
  return values != nullptr ? static_cast<Acc<T>>(values[i]) : otherwise;
}

template <typename T>
struct ChannelRule {
  using A = Acc<T>;

  // The sums are taken about the channel's first element, which leaves digits to spare for any type
  // narrower than theirs. For float64 they are taken again, about the mean.
  static constexpr bool kSumsTwice = std::is_same_v<T, double>;

  A* running_mean;
  A* running_var;
  const T* weight;
  const T* bias;
  double* centre;
  double* inverse_std;
  double count;
  double momentum;
  double eps;

  template <template <typename> typename Args>
  explicit ChannelRule(const Args<T>& args)
      : running_mean(data_or_null(args.running_mean)),
        running_var(data_or_null(args.running_var)),
        weight(data_or_null(args.weight)),
        bias(data_or_null(args.bias)),
        centre(args.centre.data()),
        inverse_std(args.inverse_std.data()),
        count(static_cast<double>(args.outer * args.inner)),
        momentum(args.momentum),
        eps(args.eps) {}

  OPSMITH_HOST_DEVICE double mean(const ChannelSums& sums, double shift) const {
    return shift + sums.plain / count;
  }

  // Also moves the running statistics.
  OPSMITH_HOST_DEVICE ChannelTerms<A> train(Index c, const ChannelSums& sums, double shift) const {
    const double offset = sums.plain / count;
    const double spread = sums.weighted / count - offset * offset;
    const double variance = spread < 0 ? 0 : spread;
    if (running_mean != nullptr) {
      running_mean[c] = blend(running_mean[c], mean(sums, shift));
      running_var[c] = blend(running_var[c], variance * count / (count - 1));
    }
    return normalise(c, mean(sums, shift), variance);
  }

  OPSMITH_HOST_DEVICE ChannelTerms<A> infer(Index c) const {
    return normalise(c, running_mean[c], running_var[c]);
  }

 private:
  OPSMITH_HOST_DEVICE A blend(double running, double latest) const {
    return static_cast<A>((1 - momentum) * running + momentum * latest);
  }

  OPSMITH_HOST_DEVICE ChannelTerms<A> normalise(Index c, double middle, double variance) const {
    centre[c] = middle;
    inverse_std[c] = 1 / std::sqrt(variance + eps);
    return channel_terms<A>(middle, inverse_std[c] * value_or(weight, c, 1), value_or(bias, c, 0));
  }
};

template <typename T>
struct ChannelGradRule {
  using A = Acc<T>;

  const T* weight;
  const double* centre;
  const double* inverse_std;
  T* weight_grad;
  T* bias_grad;
  double count;
  bool training;

  template <template <typename> typename Args>
  explicit ChannelGradRule(const Args<T>& args)
      : weight(data_or_null(args.weight)),
        centre(args.centre.data()),
        inverse_std(args.inverse_std.data()),
        weight_grad(data_or_null(args.weight_grad)),
        bias_grad(data_or_null(args.bias_grad)),
        count(static_cast<double>(args.outer * args.inner)),
        training(args.training) {}

  // If not, zeros will do for them.
  bool needs_sums() const {
    return count > 0 && (training || weight_grad != nullptr || bias_grad != nullptr);
  }

  // Writes the gradients of the parameters, and gives the terms for that of `x`.
  OPSMITH_HOST_DEVICE ChannelTerms<A> finish(Index c, const ChannelSums& sums) const {
    const double slope = sums.weighted * inverse_std[c];
    if (weight_grad != nullptr) weight_grad[c] = static_cast<A>(slope);
    if (bias_grad != nullptr) bias_grad[c] = static_cast<A>(sums.plain);
    const double gain = value_or(weight, c, 1) * inverse_std[c];
    // The first terms are for training, where `x` also moves the statistics.
    return channel_terms<A>(centre[c], -gain * inverse_std[c] * slope / count,
                            -gain * sums.plain / count, gain);
  }
};

}  // namespace opsmith::kernels
