// Sine and cosine.
#pragma once

#include "opsmith/simd/polynomial.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// x - n pi, with pi in three parts. Without FMA the first two are short, so that their products
// are exact.
template <typename V>
OPSMITH_INLINE V subtract_pi_times(V n, V x) {
  if constexpr (kHasFma) {
    x = mul_add(n, -pick<V>(0x1.921fb6p1F, 0x1.921fb54442d18p1), x);
    x = mul_add(n, -pick<V>(-0x1.777a5cp-24F, 0x1.1a62633145c07p-53), x);
    return mul_add(n, -pick<V>(-0x1.ee59dap-49F, -0x1.f1976b7ed8fbcp-109), x);
  } else {
    x = mul_add(n, -pick<V>(0x1.922p1F, 0x1.921fb58p1), x);
    x = mul_add(n, -pick<V>(-0x1.2aep-17F, -0x1.dde974p-26), x);
    return mul_add(n, -pick<V>(-0x1.de973ep-30F, 0x1.1a62633145c07p-53), x);
  }
}

// Where those three parts are too few to give the remainder r of `size`.
template <typename V>
OPSMITH_INLINE auto needs_more_pi(V size, V r) {
  if constexpr (kHasFma) {
    return beyond(size, pick<V>(0x1p18F, 0x1p40));
  } else {
    return beyond(size, pick<V>(0x1p12F, 0x1p26)) |
           (magnitude(r) * pick<V>(0x1p26F, 0x1p52) < size);
  }
}

template <bool Cosine, typename V, typename M>
[[gnu::noinline, gnu::cold]] V patch_from_libm(V result, V x, M lanes) {
  for (int i = 0; i < kCount<V>; ++i) {
    if (lanes[i] == 0) continue;
    result[i] = static_cast<Lane<V>>(Cosine ? __builtin_cos(x[i]) : __builtin_sin(x[i]));
  }
  return result;
}

// Either function is plus or minus the sine of the distance to its nearest zero.
template <bool Cosine, typename V>
OPSMITH_INLINE V sinusoid(V x) {
  constexpr auto kInversePi = pick<V>(0x1.45f306p-2F, 0x1.45f306dc9c883p-2);
  constexpr Lane<V> kHalf = 0.5;
  const V size = magnitude(x);
  const V shifted = Cosine ? mul_add(size, kInversePi, kHalf) + kRounder<V>
                           : mul_add(size, kInversePi, kRounder<V>);
  const V n = shifted - kRounder<V>;
  const V r = subtract_pi_times(Cosine ? n - kHalf : n, size);
  const V square = r * r;
  const V sine = fused(r * square, polynomial(square, Coefficients<V>::kSin), r);
  const V bounded = larger(splat<V>(-1), lesser(splat<V>(1), sine));
  const auto odd = bits(shifted) << (8 * sizeof(Lane<V>) - 1);
  const V result = as<V>(bits(bounded) ^ (Cosine ? odd : odd ^ sign_bit(x)));
  const auto hard = needs_more_pi(size, r);
  if (any_lane(hard)) [[unlikely]] {
    return patch_from_libm<Cosine>(result, x, hard);
  }
  return result;
}

}  // namespace detail

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> sin(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::sinusoid</*Cosine=*/false>(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> cos(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::sinusoid</*Cosine=*/true>(x.raw));
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
