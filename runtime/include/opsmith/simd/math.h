// Transcendental functions.
#pragma once

#include "opsmith/simd/arithmetic.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> sqrt(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_sqrt(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> rsqrt(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(1 / __builtin_sqrt(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> exp(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_exp(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> expm1(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_expm1(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> log(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_log(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> log1p(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_log1p(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> sin(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_sin(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> cos(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_cos(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> tanh(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_tanh(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> erf(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_erf(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> erfc(Vec<T, N> x) {
  return Vec<T, N>::from_raw(
      detail::map_lanes([](double v) { return static_cast<T>(__builtin_erfc(v)); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> sigmoid(Vec<T, N> x) {
  return Vec<T, N>::from_raw(detail::map_lanes(
      [](double v) { return static_cast<T>(1 / (1 + __builtin_exp(-v))); }, x.raw));
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> power(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (kIsFloat<T>) {
    return Vec<T, N>::from_raw(detail::map_lanes(
        [](double x, double y) { return static_cast<T>(__builtin_pow(x, y)); }, a.raw, b.raw));
  } else {
    Vec<T, N> result = where(b < 0, Vec<T, N>(0), Vec<T, N>(1));
    for (b = maximum(b, Vec<T, N>(0)); any(b != 0); b.raw >>= 1) {
      result = where((b & 1) != 0, result * a, result);
      a = a * a;
    }
    return result;
  }
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
