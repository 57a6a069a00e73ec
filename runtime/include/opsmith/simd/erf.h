// The error function and its complement.
#pragma once

#include "opsmith/simd/exp.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// (a + u)^2 - a^2, without the cancellation.
template <typename V>
OPSMITH_INLINE V square_offset(V u, Lane<V> a) {
  return fused(u, u, u * (2 * a));
}

// The fourth root of 1 / erfc(x) is close to a polynomial. With v = 1 / erfc(x) - 1, erf(x) is
// v / (v + 1), which cannot exceed 1 and hides the rounding of v as it nears 1. Here v is scaled
// by 4^4, so that a subnormal x loses no bits.
template <typename V>
OPSMITH_INLINE V erf(V x) {
  const V size = lesser(splat<V>(pick<V>(4, 6)), magnitude(x));
  const V root = fused(size, polynomial(size, Coefficients<V>::kErf), size);
  const V v = square_offset(square_offset(root, 4), 16);
  return or_sign(v / (v + 256), x);
}

// x^2 - square, where `square` is x^2 rounded.
template <typename V>
OPSMITH_INLINE V square_error(V x, V square) {
  if constexpr (kHasFma) {
    return fused(x, x, -square);
  } else {
    constexpr int kLowBits = kMantissaBits<V> / 2 + 1;
    const V high = as<V>(bits(x) >> kLowBits << kLowBits);
    return (high * high - square) + (x - high) * (x + high);
  }
}

template <typename V>
OPSMITH_INLINE V erfc(V x) {
  const V size = lesser(splat<V>(pick<V>(11, 28)), magnitude(x));
  const V square = size * size;
  const auto [r, exponent] = reduce_exp(-square);
  // exp multiplies the rounding error of the square by the square, so it has to be put back.
  const V gaussian = expm1_near_zero(r - square_error(size, square)) + 1;
  const V slope = polynomial((size - 3) / (size + 3), Coefficients<V>::kErfc);
  const V tail = scale_exp(gaussian / fused(size, slope, splat<V>(1)), exponent, -square);
  return x < 0 ? 2 - tail : tail;
}

}  // namespace detail

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> erf(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::erf(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> erfc(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::erfc(x.raw));
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
