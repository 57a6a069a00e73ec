// What the approximations share: polynomials, and the test for a rare argument.
#pragma once

#include "opsmith/simd/coefficients.h"
#include "opsmith/simd/vec.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <typename V>
using Coefficients = coefficients::Of<Lane<V>>;

// Adding this to a small number rounds it to an integer, which lands in the low bits.
template <typename V>
inline constexpr auto kRounder = pick<V>(0x1.8p23F, 0x1.8p52);

template <typename V>
OPSMITH_INLINE V mul_add(V a, Lane<V> b, V c) {
  return fused(a, splat<V>(b), c);
}

template <typename V>
OPSMITH_INLINE V mul_add(V a, Lane<V> b, Lane<V> c) {
  return fused(a, splat<V>(b), splat<V>(c));
}

template <int First, int Step, int Terms, typename V>
OPSMITH_INLINE V horner(V x, const Lane<V>* c) {
  constexpr int kLast = First + (Terms - 1 - First) / Step * Step;
  V sum = splat<V>(c[kLast]);
#pragma GCC unroll 16
  for (int i = kLast - Step; i >= First; i -= Step) sum = fused(sum, x, splat<V>(c[i]));
  return sum;
}

// A long polynomial runs as two chains, for latency. The constant term comes last, for accuracy.
template <typename V, int Terms>
OPSMITH_INLINE V polynomial(V x, const Lane<V> (&c)[Terms]) {  // NOLINT(modernize-avoid-c-arrays)
  if constexpr (Terms <= 5) {
    return horner<0, 1, Terms>(x, c);
  } else {
    const V square = x * x;
    const V rest = fused(horner<2, 2, Terms>(square, c), x, horner<1, 2, Terms>(square, c));
    return fused(rest, x, splat<V>(c[0]));
  }
}

// Where |x| > limit, or x is NaN. Comparing as integers leaves the multipliers free.
template <typename V>
OPSMITH_INLINE auto beyond(V x, Lane<V> limit) {
  return as<Signed<V>>(magnitude(x)) > as<Signed<V>>(splat<V>(limit));
}

}  // namespace detail

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
