// The values that uniform_random may give, on any device.
#pragma once

#include "opsmith/context.h"

namespace opsmith::kernels {

// The nearest value of T above or below `value`.
template <typename T>
T neighbour(T value, bool above) {
  using Word = std::conditional_t<kIsHalf<T>, std::uint16_t,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
  if (value == 0) value = above ? 0.0F : -0.0F;
  const bool outwards = value == 0 || (value > 0) == above;
  const auto word = static_cast<Word>(__builtin_bit_cast(Word, value) + (outwards ? 1 : -1));
  return __builtin_bit_cast(T, word);
}

// Rounding could leave [low, high), so values are kept between its first and last T.
template <typename T>
struct UniformRange {
  UniformRange(const Context& ctx, double from, double to)
      : low(static_cast<Acc<T>>(from)),
        high(static_cast<Acc<T>>(to)),
        first(T(low) < from ? neighbour<T>(low, /*above=*/true) : T(low)),
        last(T(high) < to ? T(high) : neighbour<T>(high, /*above=*/false)) {
    if (__builtin_isinf(Acc<T>(T(low))) || __builtin_isinf(Acc<T>(T(high)))) {
      ctx.fail("the range [{}, {}) is too wide for the dtype", {from, to});
    }
    if (first > last) ctx.fail("the dtype has no value in [{}, {})", {from, to});
  }

  // `unit` is a fraction in [0, 1), or a vector of them. Unlike high - low, this cannot overflow.
  template <typename V>
  OPSMITH_HOST_DEVICE V stretch(V unit) const {
    return low * (1 - unit) + high * unit;
  }

  Acc<T> low, high, first, last;
};

}  // namespace opsmith::kernels
