// Exact and correctly rounded arithmetic, the operators, and reductions across lanes.
#pragma once

#include "opsmith/simd/vec.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// The lanes in a form that may overflow: integers are made unsigned, so that they wrap.
template <typename T, int N>
OPSMITH_INLINE auto wrapping(Vec<T, N> v) {
  static_assert(!std::is_same_v<T, bool>, "cast a bool to a number before doing arithmetic");
  if constexpr (kIsFloat<T>) {
    return v.raw;
  } else {
    return bits(v.raw);
  }
}

template <typename T, typename V>
OPSMITH_INLINE Vec<T, kCount<V>> to_vec(V v) {
  return Vec<T, kCount<V>>::from_raw(as<Raw<T, kCount<V>>>(v));
}

// `lesser` and `larger` drop a NaN in their first operand; a lane of ones restores it.
template <typename V>
OPSMITH_INLINE V keep_nan(V result, V first) {
  return as<V>(bits(result) | bits(first != first));  // NOLINT(misc-redundant-expression)
}

// Combines halves until one lane is left, so that a sum is pairwise.
template <typename T, int N, typename F>
OPSMITH_INLINE T reduce(Vec<T, N> v, F combine) {
  if constexpr (N == 2) {
    return combine(v, to_vec<T>(__builtin_shufflevector(v.raw, v.raw, 1, 0)))[0];
  } else {
    return reduce(combine(to_vec<T>(low_half(v.raw)), to_vec<T>(high_half(v.raw))), combine);
  }
}

}  // namespace detail

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> add(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_vec<T>(detail::wrapping(a) + detail::wrapping(b));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> subtract(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_vec<T>(detail::wrapping(a) - detail::wrapping(b));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> multiply(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_vec<T>(detail::wrapping(a) * detail::wrapping(b));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> divide(Vec<T, N> a, Vec<T, N> b) {
  static_assert(kIsFloat<T>, "integers have floor_divide");
  return Vec<T, N>::from_raw(a.raw / b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> negative(Vec<T, N> x) {
  return detail::to_vec<T>(-detail::wrapping(x));
}

// a * b + c, rounded once where kHasFma and twice elsewhere.
template <typename T, int N>
OPSMITH_INLINE Vec<T, N> fma(Vec<T, N> a, Vec<T, N> b, Vec<T, N> c) {
  if constexpr (kIsFloat<T>) {
    return Vec<T, N>::from_raw(detail::fused(a.raw, b.raw, c.raw));
  } else {
    return add(multiply(a, b), c);
  }
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> bitwise_and(Vec<T, N> a, Vec<T, N> b) {
  return Vec<T, N>::from_raw(a.raw & b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> bitwise_or(Vec<T, N> a, Vec<T, N> b) {
  return Vec<T, N>::from_raw(a.raw | b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> bitwise_xor(Vec<T, N> a, Vec<T, N> b) {
  return Vec<T, N>::from_raw(a.raw ^ b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> invert(Vec<T, N> x) {
  return Vec<T, N>::from_raw(~x.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> abs(Vec<T, N> x) {
  if constexpr (kIsFloat<T>) {
    return Vec<T, N>::from_raw(detail::magnitude(x.raw));
  } else if constexpr (std::is_signed_v<T>) {
    return Vec<T, N>::from_raw(x.raw < 0 ? negative(x).raw : x.raw);
  } else {
    return x;
  }
}

// As in NumPy, either zero gives +0 and NaN gives NaN.
template <typename T, int N>
OPSMITH_INLINE Vec<T, N> sign(Vec<T, N> x) {
  const Vec<T, N> zero(0);
  const auto rest = x.raw == zero.raw ? zero.raw : x.raw;
  const auto unless_positive = x.raw < zero.raw ? Vec<T, N>(static_cast<T>(-1)).raw : rest;
  return Vec<T, N>::from_raw(x.raw > zero.raw ? Vec<T, N>(1).raw : unless_positive);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> minimum(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (kIsFloat<T>) {
    return Vec<T, N>::from_raw(detail::keep_nan(detail::lesser(a.raw, b.raw), a.raw));
  } else if constexpr (std::is_same_v<T, bool>) {
    return bitwise_and(a, b);
  } else {
    return Vec<T, N>::from_raw(detail::lesser(a.raw, b.raw));
  }
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> maximum(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (kIsFloat<T>) {
    return Vec<T, N>::from_raw(detail::keep_nan(detail::larger(a.raw, b.raw), a.raw));
  } else if constexpr (std::is_same_v<T, bool>) {
    return bitwise_or(a, b);
  } else {
    return Vec<T, N>::from_raw(detail::larger(a.raw, b.raw));
  }
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> floor(Vec<T, N> x) {
  if constexpr (kIsFloat<T>) x.raw = detail::round_to<detail::kDown>(x.raw);
  return x;
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> ceil(Vec<T, N> x) {
  if constexpr (kIsFloat<T>) x.raw = detail::round_to<detail::kUp>(x.raw);
  return x;
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> round(Vec<T, N> x) {
  if constexpr (kIsFloat<T>) x.raw = detail::round_to<detail::kToEven>(x.raw);
  return x;
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> isnan(Vec<T, N> x) {
  return not_equal(x, x);
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> isinf(Vec<T, N> x) {
  if constexpr (kIsFloat<T>) {
    return equal(abs(x), Vec<T, N>(static_cast<T>(__builtin_inf())));
  } else {
    return Vec<bool, N>(false);
  }
}

template <typename T, int N>
OPSMITH_INLINE T reduce_sum(Vec<T, N> v) {
  return detail::reduce(v, [](auto a, auto b) { return add(a, b); });
}

template <typename T, int N>
OPSMITH_INLINE T reduce_max(Vec<T, N> v) {
  return detail::reduce(v, [](auto a, auto b) { return maximum(a, b); });
}

template <typename T, int N>
OPSMITH_INLINE T reduce_min(Vec<T, N> v) {
  return detail::reduce(v, [](auto a, auto b) { return minimum(a, b); });
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> operator-(Vec<T, N> x) {
  return negative(x);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> operator~(Vec<T, N> x) {
  return invert(x);
}

#define OPSMITH_SIMD_OPERATOR(symbol, function)                                 \
  template <typename T, int N>                                                  \
  OPSMITH_INLINE auto operator symbol(Vec<T, N> a, Vec<T, N> b) {               \
    return function(a, b);                                                      \
  }                                                                             \
  template <typename T, int N>                                                  \
  OPSMITH_INLINE auto operator symbol(Vec<T, N> a, std::type_identity_t<T> b) { \
    return function(a, Vec<T, N>(b));                                           \
  }                                                                             \
  template <typename T, int N>                                                  \
  OPSMITH_INLINE auto operator symbol(std::type_identity_t<T> a, Vec<T, N> b) { \
    return function(Vec<T, N>(a), b);                                           \
  }

OPSMITH_SIMD_OPERATOR(+, add)
OPSMITH_SIMD_OPERATOR(-, subtract)
OPSMITH_SIMD_OPERATOR(*, multiply)
OPSMITH_SIMD_OPERATOR(/, divide)
OPSMITH_SIMD_OPERATOR(<, less)
OPSMITH_SIMD_OPERATOR(<=, less_equal)
OPSMITH_SIMD_OPERATOR(>, greater)
OPSMITH_SIMD_OPERATOR(>=, greater_equal)
OPSMITH_SIMD_OPERATOR(==, equal)
OPSMITH_SIMD_OPERATOR(!=, not_equal)
OPSMITH_SIMD_OPERATOR(&, bitwise_and)
OPSMITH_SIMD_OPERATOR(|, bitwise_or)
OPSMITH_SIMD_OPERATOR(^, bitwise_xor)

#undef OPSMITH_SIMD_OPERATOR

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
