// The operations that vector extensions cannot spell: a portable template for each, and overloads
// for x86. Those call builtins, because <immintrin.h> takes longer to parse than a kernel.
#pragma once

#include "opsmith/simd/raw.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// The values are x86's rounding immediates, with the inexact exception suppressed.
enum Rounding { kToEven = 8, kDown = 9, kUp = 10 };

template <typename V>
OPSMITH_INLINE V fused(V a, V b, V c) {
  if constexpr (!kHasFma) {
    return a * b + c;
  } else if constexpr (kIsSingle<V>) {
    return map_lanes([](float x, float y, float z) { return __builtin_fmaf(x, y, z); }, a, b, c);
  } else {
    return map_lanes([](double x, double y, double z) { return __builtin_fma(x, y, z); }, a, b, c);
  }
}

template <typename V>
OPSMITH_INLINE V square_root(V v) {
  if constexpr (kIsSingle<V>) {
    return map_lanes([](float x) { return __builtin_sqrtf(x); }, v);
  } else {
    return map_lanes([](double x) { return __builtin_sqrt(x); }, v);
  }
}

template <Rounding Mode, typename V>
OPSMITH_INLINE V round_to(V x) {
  constexpr auto kWhole = pick<V>(0x1p23F, 0x1p52);
  const V size = magnitude(x);
  V result = or_sign(size < kWhole ? (size + kWhole) - kWhole : size, x);
  if constexpr (Mode == kDown) result = result > x ? result - 1 : result;
  if constexpr (Mode == kUp) result = or_sign(result < x ? result + 1 : result, x);
  return result;
}

// Both give `b` if either is NaN, so a clamp that passes its bound first keeps a NaN.
template <typename V>
OPSMITH_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <typename V>
OPSMITH_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

#if OPSMITH_SIMD_X86 >= 2
using F32x4 = Raw<float, 4>;
using F64x2 = Raw<double, 2>;

OPSMITH_INLINE F32x4 square_root(F32x4 x) { return __builtin_ia32_sqrtps(x); }
OPSMITH_INLINE F64x2 square_root(F64x2 x) { return __builtin_ia32_sqrtpd(x); }
OPSMITH_INLINE F32x4 lesser(F32x4 a, F32x4 b) { return __builtin_ia32_minps(a, b); }
OPSMITH_INLINE F64x2 lesser(F64x2 a, F64x2 b) { return __builtin_ia32_minpd(a, b); }
OPSMITH_INLINE F32x4 larger(F32x4 a, F32x4 b) { return __builtin_ia32_maxps(a, b); }
OPSMITH_INLINE F64x2 larger(F64x2 a, F64x2 b) { return __builtin_ia32_maxpd(a, b); }

template <Rounding Mode>
OPSMITH_INLINE F32x4 round_to(F32x4 x) {
  return __builtin_ia32_roundps(x, Mode);
}

template <Rounding Mode>
OPSMITH_INLINE F64x2 round_to(F64x2 x) {
  return __builtin_ia32_roundpd(x, Mode);
}
#endif

#if OPSMITH_SIMD_X86 >= 3
using F32x8 = Raw<float, 8>;
using F64x4 = Raw<double, 4>;

OPSMITH_INLINE F32x4 fused(F32x4 a, F32x4 b, F32x4 c) { return __builtin_ia32_vfmaddps(a, b, c); }
OPSMITH_INLINE F32x8 fused(F32x8 a, F32x8 b, F32x8 c) {
  return __builtin_ia32_vfmaddps256(a, b, c);
}
OPSMITH_INLINE F64x4 fused(F64x4 a, F64x4 b, F64x4 c) {
  return __builtin_ia32_vfmaddpd256(a, b, c);
}
OPSMITH_INLINE F32x8 square_root(F32x8 x) { return __builtin_ia32_sqrtps256(x); }
OPSMITH_INLINE F64x4 square_root(F64x4 x) { return __builtin_ia32_sqrtpd256(x); }
OPSMITH_INLINE F32x8 lesser(F32x8 a, F32x8 b) { return __builtin_ia32_minps256(a, b); }
OPSMITH_INLINE F64x4 lesser(F64x4 a, F64x4 b) { return __builtin_ia32_minpd256(a, b); }
OPSMITH_INLINE F32x8 larger(F32x8 a, F32x8 b) { return __builtin_ia32_maxps256(a, b); }
OPSMITH_INLINE F64x4 larger(F64x4 a, F64x4 b) { return __builtin_ia32_maxpd256(a, b); }

template <Rounding Mode>
OPSMITH_INLINE F32x8 round_to(F32x8 x) {
  return __builtin_ia32_roundps256(x, Mode);
}

template <Rounding Mode>
OPSMITH_INLINE F64x4 round_to(F64x4 x) {
  return __builtin_ia32_roundpd256(x, Mode);
}
#endif

#if OPSMITH_SIMD_X86 >= 4
using F32x16 = Raw<float, 16>;
using F64x8 = Raw<double, 8>;

// The immediate that asks for the current rounding mode.
inline constexpr int kCurrent = 4;

OPSMITH_INLINE F32x16 fused(F32x16 a, F32x16 b, F32x16 c) {
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, kCurrent);
}
OPSMITH_INLINE F64x8 fused(F64x8 a, F64x8 b, F64x8 c) {
  return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kCurrent);
}

template <Rounding Mode>
OPSMITH_INLINE F32x16 round_to(F32x16 x) {
  return __builtin_ia32_rndscaleps_mask(x, Mode, x, -1, kCurrent);
}

template <Rounding Mode>
OPSMITH_INLINE F64x8 round_to(F64x8 x) {
  return __builtin_ia32_rndscalepd_mask(x, Mode, x, -1, kCurrent);
}

#ifdef __clang__
OPSMITH_INLINE F32x16 square_root(F32x16 x) { return __builtin_ia32_sqrtps512(x, kCurrent); }
OPSMITH_INLINE F64x8 square_root(F64x8 x) { return __builtin_ia32_sqrtpd512(x, kCurrent); }
#else
OPSMITH_INLINE F32x16 square_root(F32x16 x) {
  return __builtin_ia32_sqrtps512_mask(x, x, -1, kCurrent);
}
OPSMITH_INLINE F64x8 square_root(F64x8 x) {
  return __builtin_ia32_sqrtpd512_mask(x, x, -1, kCurrent);
}
#endif
#endif

// Whether any lane of a comparison's result is set.
template <typename M>
OPSMITH_INLINE bool any_lane(M mask) {
  if constexpr (sizeof(M) <= 8) {
    return as<Int<sizeof(M)>>(mask) != 0;
#if OPSMITH_SIMD_X86 >= 2
  } else if constexpr (sizeof(M) == 16) {
    return __builtin_ia32_pmovmskb128(as<Raw<char, 16>>(mask)) != 0;
#endif
#if OPSMITH_SIMD_X86 >= 3
  } else if constexpr (sizeof(M) == 32) {
    return __builtin_ia32_pmovmskb256(as<Raw<char, 32>>(mask)) != 0;
#endif
#if OPSMITH_SIMD_X86 >= 4
  } else if constexpr (sizeof(M) == 64) {
    return __builtin_ia32_cvtb2mask512(as<Raw<char, 64>>(mask)) != 0;
#endif
  } else {
    return any_lane(low_half(mask) | high_half(mask));
  }
}

}  // namespace detail
}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
