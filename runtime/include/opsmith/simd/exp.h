// The exponential, and the functions that are built on it.
#pragma once

#include "opsmith/simd/polynomial.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <typename V>
inline constexpr auto kLn2 = pick<V>(0x1.62e43p-1F, 0x1.62e42fefa39efp-1);

// Up to here exp(x) is far enough from either end of the range to be scaled by its exponent bits.
template <typename V>
inline constexpr auto kOrdinaryExp = pick<V>(80, 700);

// x = n log(2) + r, for an integer n.
template <typename V>
struct ExpReduction {
  V r;
  // Adding this to a number's bits multiplies it by 2^n.
  Unsigned<V> exponent;
};

// Unless `Precise`, the error in r grows with x, which suits a result that flattens out.
template <bool Precise = true, typename V>
OPSMITH_INLINE ExpReduction<V> reduce_exp(V x) {
  const V shifted = mul_add(x, pick<V>(0x1.715476p0F, 0x1.71547652b82fep0), kRounder<V>);
  const V n = shifted - kRounder<V>;
  const auto exponent = bits(shifted) << kMantissaBits<V>;
  if constexpr (Precise) {
    // The first part of log(2) is short, so that its product is exact without FMA too.
    const V rough = mul_add(n, -pick<V>(0x1.62ep-1F, 0x1.62e43p-1), x);
    return {mul_add(n, -pick<V>(0x1.0bfbe8p-15F, -0x1.05c610ca86c39p-29), rough), exponent};
  } else {
    return {mul_add(n, -kLn2<V>, x), exponent};
  }
}

// value 2^n, where `exponent` came from reducing x, and value is between 2^-8 and 2.
template <typename V>
OPSMITH_INLINE V scale_exp(V value, Unsigned<V> exponent, V x) {
  const auto scaled = bits(value) + exponent;
  if (any_lane(beyond(x, kOrdinaryExp<V>))) [[unlikely]] {
    // A multiplication does the last of the scaling, because it can overflow or round to a
    // subnormal. It is exact in the ordinary lanes.
    const V last = x < 0 ? splat<V>(0x1p-64) : splat<V>(0x1p64);
    const V first = as<V>(scaled - (bits(last) - bits(splat<V>(1))));
    const V above = x < pick<V>(89, 710) ? first : x + kInfinity<V>;
    return (x < pick<V>(-104, -746) ? V{} : above) * last;
  }
  return as<V>(scaled);
}

template <typename V>
OPSMITH_INLINE V exp(V x) {
  const auto [r, exponent] = reduce_exp(x);
  return scale_exp(fused(r, polynomial(r, Coefficients<V>::kExp), splat<V>(1)), exponent, x);
}

template <typename V>
OPSMITH_INLINE V expm1_near_zero(V r) {
  return fused(r * r, polynomial(r, Coefficients<V>::kExpm1), r);
}

// 2^n (1 + part) - 1.
template <typename V>
OPSMITH_INLINE V scale_expm1(V part, Unsigned<V> exponent) {
  const V scale = as<V>(exponent + bits(splat<V>(1)));
  return fused(scale, part, scale - 1);
}

template <typename V>
OPSMITH_INLINE V expm1(V x) {
  const auto [r, exponent] = reduce_exp(x);
  const V part = expm1_near_zero(r);
  const V result = or_sign(scale_expm1(part, exponent), x);
  const auto far = beyond(x, kOrdinaryExp<V>);
  if (any_lane(far)) [[unlikely]] {
    return far ? scale_exp(part + 1, exponent, x) - 1 : result;
  }
  return result;
}

// e / (e + 2), with e = expm1(2 |x|), neither cancels near 0 nor exceeds 1.
template <typename V>
OPSMITH_INLINE V tanh(V x) {
  const V size = lesser(splat<V>(pick<V>(10, 20)), magnitude(x));
  const auto [r, exponent] = reduce_exp</*Precise=*/false>(size + size);
  const V e = scale_expm1(expm1_near_zero(r), exponent);
  return or_sign(e / (e + 2), x);
}

// exp(-|x|) cannot overflow, which keeps the subnormal results of a very negative x.
template <typename V>
OPSMITH_INLINE V sigmoid(V x) {
  const V e = exp(or_sign(x, -V{}));
  return (as<Signed<V>>(x) < 0 ? e : splat<V>(1)) / (e + 1);
}

}  // namespace detail

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> exp(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::exp(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> expm1(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::expm1(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> tanh(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::tanh(x.raw));
}

template <typename T, int N>
requires kIsFloat<T> OPSMITH_INLINE Vec<T, N> sigmoid(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::sigmoid(x.raw));
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
