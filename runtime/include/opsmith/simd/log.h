// Logarithms.
#pragma once

#include "opsmith/simd/exp.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <typename V>
inline constexpr auto kSmallestNormal = pick<V>(0x1p-126F, 0x1p-1022);

// x = 2^n m, where sqrt(1/2) <= m < sqrt(2).
template <typename V>
struct LogReduction {
  V m;
  V n;
};

template <typename V>
OPSMITH_INLINE LogReduction<V> reduce_log(V x) {
  const auto offset = bits(x) - bits(splat<V>(pick<V>(0x1.6a09e6p-1F, 0x1.6a09e667f3bcdp-1)));
  const V m = as<V>(bits(x) - (offset & bits(splat<V>(-kInfinity<V>))));
  if constexpr (kIsSingle<V>) {
    return {m, convert_lanes<float>(as<Signed<V>>(offset) >> kMantissaBits<V>)};
  } else {
    // Before AVX-512, 64-bit lanes have neither a signed shift nor a conversion.
    const auto biased = (offset >> kMantissaBits<V>)^bits(splat<V>(0x1p52 + 2048));
    return {m, as<V>(biased) - (0x1p52 + 2048)};
  }
}

// n log(2) + log(1 + f).
template <typename V>
OPSMITH_INLINE V finish_log(V f, V n) {
  const V s = f / mul_add(f, 0.5, 1);
  const V square = s * s;
  return fused(s * square, polynomial(square, Coefficients<V>::kLog), mul_add(n, kLn2<V>, s));
}

// Where x is not in [smallest normal, end), found by one comparison.
template <typename V>
OPSMITH_INLINE auto outside_normal(V x, Lane<V> end) {
  // Flipping the top bit makes a signed comparison, which x86 has, act as an unsigned one.
  const auto shift = bits(-V{}) - bits(splat<V>(kSmallestNormal<V>));
  return as<Signed<V>>(bits(x) + shift) > as<Signed<V>>(bits(splat<V>(end)) + shift - 1);
}

// Gives a positive normal x the same bits as the fast path does.
template <typename V>
OPSMITH_INLINE V log_of_anything(V x) {
  const auto tiny = x < kSmallestNormal<V>;
  const auto [m, n] = reduce_log(x * (tiny ? splat<V>(0x1p64) : splat<V>(1)));
  const V finite = finish_log(m - 1, tiny ? n - 64 : n);
  const V not_positive = x == 0 ? splat<V>(-kInfinity<V>) : splat<V>(kNan<V>);
  const V positive = x < kInfinity<V> ? finite : x;
  return x > 0 ? positive : not_positive;
}

template <typename V>
OPSMITH_INLINE V log(V x) {
  if (any_lane(outside_normal(x, kInfinity<V>))) [[unlikely]] {
    return log_of_anything(x);
  }
  const auto [m, n] = reduce_log(x);
  return finish_log(m - 1, n);
}

template <typename V>
OPSMITH_INLINE V log1p(V x) {
  const V sum = x + 1;
  const auto [m, n] = reduce_log(sum);
  // The rounded sum only picks n; m - 1 is found again from x, with all its bits.
  const V scale = as<V>(bits(m) - bits(sum) + bits(splat<V>(1)));
  const V result = or_sign(finish_log(fused(x, scale, scale - 1), n), x);
  const auto rare = outside_normal(sum, pick<V>(0x1p126F, 0x1p1022));
  if (any_lane(rare)) [[unlikely]] {
    return rare ? log_of_anything(sum) : result;
  }
  return result;
}

}  // namespace detail

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> log(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::log(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> log1p(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::log1p(x.raw));
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
