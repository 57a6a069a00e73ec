// What dropout's kernels share on every device.
#pragma once

#include <cstdint>

namespace opsmith::kernels {

// The bits of an element that uniform_random makes a float32 of.
inline constexpr std::int32_t kDropoutSteps = 1 << 24;

// An element is kept if those bits are at least this.
inline std::int32_t dropout_threshold(double p) {
  return static_cast<std::int32_t>(__builtin_ceil(p * kDropoutSteps));
}

inline double dropout_scale(double p) { return p < 1 ? 1 / (1 - p) : 0; }

}  // namespace opsmith::kernels
