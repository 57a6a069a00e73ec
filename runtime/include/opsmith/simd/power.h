// Powers and roots.
#pragma once

#include "opsmith/simd/arithmetic.h"
#include "opsmith/simd/log.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// |a|^b for floats held as doubles, whose spare bits absorb the error that b multiplies.
template <typename V>
OPSMITH_INLINE Raw<float, kCount<V>> power_in_double(V a, V b) {
  return convert_lanes<float>(exp(b * log(magnitude(a))));
}

template <typename V>
inline V float_power(V a, V b) {
  V size;
  if constexpr (sizeof(V) < kVectorBytes) {
    size = power_in_double(convert_lanes<double>(a), convert_lanes<double>(b));
  } else {
    size = concat(
        power_in_double(convert_lanes<double>(low_half(a)), convert_lanes<double>(low_half(b))),
        power_in_double(convert_lanes<double>(high_half(a)), convert_lanes<double>(high_half(b))));
  }
  // These cases multiply zero by infinity or NaN above.
  const auto one = (b == 0) | (a == 1) | ((a == -1) & (magnitude(b) == kInfinity<V>));
  size = one ? splat<V>(1) : size;
  const auto whole = round_to<kDown>(b) == b;
  const auto odd = whole & (round_to<kDown>(b * 0.5F) != b * 0.5F);
  const auto imaginary = (a < 0) & (a > -kInfinity<V>)&~whole;
  return imaginary ? splat<V>(kNan<V>) : (odd ? or_sign(size, a) : size);
}

template <typename T, int N>
inline Vec<T, N> integer_power(Vec<T, N> base, Vec<T, N> exponent) {
  const Vec<T, N> zero(0);
  Vec<T, N> result = where(exponent < zero, zero, Vec<T, N>(1));
  for (exponent = maximum(exponent, zero); any(exponent != zero); exponent.raw >>= 1) {
    result = where((exponent & 1) != zero, result * base, result);
    base = base * base;
  }
  return result;
}

}  // namespace detail

// An integer to a negative power gives 0.
template <typename T, int N>
OPSMITH_INLINE Vec<T, N> power(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (std::is_same_v<T, float>) {
    return Vec<T, N>::from_raw(detail::float_power(a.raw, b.raw));
  } else if constexpr (std::is_same_v<T, double>) {
    // There is no wider type to work in, and libm is exact wherever the result is representable.
    const auto by_libm = [](double x, double y) { return __builtin_pow(x, y); };
    return Vec<T, N>::from_raw(detail::map_lanes(by_libm, a.raw, b.raw));
  } else {
    return detail::integer_power(a, b);
  }
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> sqrt(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::square_root(x.raw));
}

// The hardware's estimate is not used, because its bits differ between makers.
template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> rsqrt(Vec<T, N> x) { return T{1} / sqrt(x); }

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
