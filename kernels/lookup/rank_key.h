// The order of `top_k`, as an integer for each value.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::kernels {

template <typename T>
using RankKey = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

// A larger value has a larger key. The two zeros have one key, and every NaN the largest.
template <typename T>
OPSMITH_HOST_DEVICE RankKey<T> rank_key(T value) {
  if constexpr (kIsFloat<T>) {
    constexpr auto kLargest = static_cast<RankKey<T>>(~std::make_unsigned_t<RankKey<T>>{0} >> 1U);
    const Acc<T> real = value;
    const auto bits = bit_cast<RankKey<T>>(real);
    // NOLINTNEXTLINE(misc-redundant-expression)
    return real != real ? kLargest : bits < 0 ? -(bits & kLargest) : bits;
  } else {
    return value;
  }
}

}  // namespace opsmith::kernels
