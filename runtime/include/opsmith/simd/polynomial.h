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

template <int Power, typename V>
OPSMITH_INLINE V raised(V x) {
  if constexpr (Power == 1) {
    return x;
  } else {
    const V root = raised<Power / 2>(x);
    return root * root;
  }
}

// The terms below kSplit, plus x^kSplit times the rest. Splitting at 1 is Horner's rule, which has
// the fewest operations; splitting at the largest power of two is Estrin's, the shortest chain.
template <int Terms, bool Estrin, typename V>
OPSMITH_INLINE V sum_terms(V x, const Lane<V>* c) {
  if constexpr (Terms == 1) {
    return splat<V>(c[0]);
  } else {
    constexpr int kSplit = Estrin ? 1 << (31 - __builtin_clz(Terms - 1)) : 1;
    return fused(sum_terms<Terms - kSplit, Estrin>(x, c + kSplit), raised<kSplit>(x),
                 sum_terms<kSplit, Estrin>(x, c));
  }
}

template <typename V, int Terms>
OPSMITH_INLINE V polynomial(V x, const Lane<V> (&c)[Terms]) {
  return sum_terms<Terms, (Terms > 5)>(x, c);
}

// Where |x| > limit, or x is NaN. Comparing as integers leaves the multipliers free.
template <typename V>
OPSMITH_INLINE auto beyond(V x, Lane<V> limit) {
  return as<Signed<V>>(magnitude(x)) > as<Signed<V>>(splat<V>(limit));
}

}  // namespace detail

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
