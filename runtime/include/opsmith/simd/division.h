// Floor division and its remainder, with NumPy's signs and special values.
#pragma once

#include "opsmith/simd/arithmetic.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <typename V>
[[gnu::noinline]] V fmod_by_lane(V a, V b) {
  return map_lanes([](double x, double y) { return static_cast<Lane<V>>(__builtin_fmod(x, y)); }, a,
                   b);
}

// C's fmod, which is exact and has the sign of `a`.
template <typename V>
OPSMITH_INLINE V truncated_remainder(V a, V b) {
  if constexpr (kHasFma) {
    const V divisor = magnitude(b);
    const V quotient = round_to<kDown>(magnitude(a) / divisor);
    // The division may have rounded up to the next integer.
    const V rest = fused(-quotient, divisor, magnitude(a));
    const V result = or_sign(rest < 0 ? rest + divisor : rest, a);
    const auto exact = (quotient < pick<V>(0x1p23F, 0x1p52)) & (divisor < kInfinity<V>);
    if (any_lane(~exact)) [[unlikely]] {
      return exact ? result : fmod_by_lane(a, b);
    }
    return result;
  } else {
    return fmod_by_lane(a, b);
  }
}

// Where truncation, which left `rest`, rounded the quotient up.
template <typename V>
OPSMITH_INLINE auto rounded_up(V rest, V b) {
  return (rest != 0) & ((rest < 0) ^ (b < 0));
}

// The hardware traps on a zero divisor, and on the lowest integer over -1.
template <typename T>
constexpr T floor_quotient(T a, T b) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
    return static_cast<T>(a / b - (a % b != 0 && (a < 0) != (b < 0)));
  } else {
    return a / b;
  }
}

}  // namespace detail

// An integer over zero gives 0, and the lowest integer over -1 wraps.
template <typename T, int N>
inline Vec<T, N> floor_divide(Vec<T, N> a, Vec<T, N> b) {
  using V = typename Vec<T, N>::Raw;
  if constexpr (kIsFloat<T>) {
    const V rest = detail::truncated_remainder(a.raw, b.raw);
    const V truncated = (a.raw - rest) / b.raw;
    const V quotient = detail::rounded_up(rest, b.raw) ? truncated - 1 : truncated;
    // The division may have missed the integer that it stands for.
    const V below = detail::round_to<detail::kDown>(quotient);
    const V nearest = quotient - below > T{0.5} ? below + 1 : below;
    const V plain = a.raw / b.raw;
    const V result = quotient == 0 ? detail::or_sign(V{}, plain) : nearest;
    return Vec<T, N>::from_raw(b.raw == 0 ? plain : result);
  } else {
    const auto quotient = [](T x, T y) { return detail::floor_quotient(x, y); };
    return Vec<T, N>::from_raw(detail::map_lanes(quotient, a.raw, b.raw));
  }
}

// The result has the sign of `b`. An integer modulo zero gives 0.
template <typename T, int N>
inline Vec<T, N> remainder(Vec<T, N> a, Vec<T, N> b) {
  using V = typename Vec<T, N>::Raw;
  if constexpr (kIsFloat<T>) {
    const V rest = detail::truncated_remainder(a.raw, b.raw);
    const V result = detail::rounded_up(rest, b.raw) ? rest + b.raw : rest;
    return Vec<T, N>::from_raw(rest == 0 ? detail::or_sign(V{}, b.raw) : result);
  } else {
    return Vec<T, N>::from_raw(b.raw == 0 ? V{} : (a - floor_divide(a, b) * b).raw);
  }
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
