// Conversion between lane types, as static_cast does it.
#pragma once

#include "opsmith/simd/native.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

// The bytes of `v` as lanes of T, padded with zeros to the smallest register.
template <typename T, typename V>
OPSMITH_INLINE auto in_register(V v) {
  if constexpr (sizeof(V) >= 16) {
    return as<Raw<T, sizeof(V) / sizeof(T)>>(v);
  } else {
    using Whole = Int<sizeof(V)>;
    return as<Raw<T, 16 / sizeof(T)>>(Raw<Whole, 16 / sizeof(V)>{as<Whole>(v)});
  }
}

#if OPSMITH_SIMD_X86 == 0 || defined(__clang__)

template <typename T, typename V>
OPSMITH_INLINE Raw<T, kCount<V>> convert_lanes(V v) {
  return __builtin_convertvector(v, Raw<T, kCount<V>>);
}

#else

// GCC 12 converts lane by lane when the width changes more than twofold, and in halves when it
// doubles, so the rest of this file names the instructions for it.

template <typename T, typename V>
OPSMITH_INLINE Raw<T, kCount<V>> widen(V v, T /*unused*/) {
  return __builtin_convertvector(v, Raw<T, kCount<V>>);
}

#define OPSMITH_SIMD_WIDEN(From, To, N, call) \
  OPSMITH_INLINE Raw<To, N> widen(Raw<From, N> v, To) { return as<Raw<To, N>>(call); }

OPSMITH_SIMD_WIDEN(std::int8_t, std::int32_t, 4, __builtin_ia32_pmovsxbd128(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int32_t, 4, __builtin_ia32_pmovzxbd128(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint16_t, std::int32_t, 4,
                   __builtin_ia32_pmovzxwd128(in_register<short>(v)))
OPSMITH_SIMD_WIDEN(std::int8_t, std::int64_t, 2, __builtin_ia32_pmovsxbq128(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int64_t, 2, __builtin_ia32_pmovzxbq128(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::int32_t, std::int64_t, 2, __builtin_ia32_pmovsxdq128(in_register<int>(v)))
OPSMITH_SIMD_WIDEN(std::int32_t, double, 2, __builtin_ia32_cvtdq2pd(in_register<int>(v)))
OPSMITH_SIMD_WIDEN(float, double, 2, __builtin_ia32_cvtps2pd(in_register<float>(v)))

#if OPSMITH_SIMD_X86 >= 3
OPSMITH_SIMD_WIDEN(std::int8_t, std::int32_t, 8, __builtin_ia32_pmovsxbd256(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int32_t, 8, __builtin_ia32_pmovzxbd256(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint16_t, std::int32_t, 8,
                   __builtin_ia32_pmovzxwd256(in_register<short>(v)))
OPSMITH_SIMD_WIDEN(std::int8_t, std::int64_t, 4, __builtin_ia32_pmovsxbq256(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int64_t, 4, __builtin_ia32_pmovzxbq256(in_register<char>(v)))
OPSMITH_SIMD_WIDEN(std::int32_t, std::int64_t, 4, __builtin_ia32_pmovsxdq256(in_register<int>(v)))
OPSMITH_SIMD_WIDEN(std::int32_t, double, 4, __builtin_ia32_cvtdq2pd256(v))
OPSMITH_SIMD_WIDEN(float, double, 4, __builtin_ia32_cvtps2pd256(v))
#endif

#if OPSMITH_SIMD_X86 >= 4
OPSMITH_SIMD_WIDEN(std::int8_t, std::int32_t, 16,
                   __builtin_ia32_pmovsxbd512_mask(in_register<char>(v), Raw<int, 16>{}, -1))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int32_t, 16,
                   __builtin_ia32_pmovzxbd512_mask(in_register<char>(v), Raw<int, 16>{}, -1))
OPSMITH_SIMD_WIDEN(std::uint16_t, std::int32_t, 16,
                   __builtin_ia32_pmovzxwd512_mask(in_register<short>(v), Raw<int, 16>{}, -1))
OPSMITH_SIMD_WIDEN(std::int8_t, std::int64_t, 8,
                   __builtin_ia32_pmovsxbq512_mask(in_register<char>(v), Raw<long long, 8>{}, -1))
OPSMITH_SIMD_WIDEN(std::uint8_t, std::int64_t, 8,
                   __builtin_ia32_pmovzxbq512_mask(in_register<char>(v), Raw<long long, 8>{}, -1))
OPSMITH_SIMD_WIDEN(std::int32_t, std::int64_t, 8,
                   __builtin_ia32_pmovsxdq512_mask(in_register<int>(v), Raw<long long, 8>{}, -1))
OPSMITH_SIMD_WIDEN(std::int32_t, double, 8, __builtin_ia32_cvtdq2pd512_mask(v, F64x8{}, -1))
OPSMITH_SIMD_WIDEN(float, double, 8, __builtin_ia32_cvtps2pd512_mask(v, F64x8{}, -1, kCurrent))
#endif

#undef OPSMITH_SIMD_WIDEN

// Packs the low `To` bytes of each `From` at the start of their own 16, as one shuffle can.
template <int From, int To, typename V, int... Is>
OPSMITH_INLINE V pack_blocks(V bytes, Indices<Is...> /*unused*/) {
  return __builtin_shufflevector(bytes, bytes, (Is / 16 * 16 + (Is / To * From + Is % To) % 16)...);
}

template <typename T, typename V>
OPSMITH_INLINE Raw<T, kCount<V>> narrow(V v) {
  using Result = Raw<T, kCount<V>>;
  constexpr int kFrom = sizeof(Lane<V>);
  if constexpr (kFrom == sizeof(T)) {
    return as<Result>(v);
  } else if constexpr (sizeof(V) == 64) {
    return narrow<T>(__builtin_convertvector(v, Raw<Int<kFrom / 2>, kCount<V>>));
  } else if constexpr (sizeof(V) == 32 && kFrom == 8) {
    const auto words = in_register<int>(v);
    return narrow<T>(low_half(__builtin_shufflevector(words, words, 0, 2, 4, 6, 0, 2, 4, 6)));
  } else {
    const auto bytes = in_register<char>(v);
    const auto packed = pack_blocks<kFrom, sizeof(T)>(bytes, MakeIndices<sizeof(bytes)>{});
    const auto words = in_register<int>(packed);
    if constexpr (sizeof(V) <= 16) {
      return as<Result>(in_register<Int<sizeof(Result)>>(packed)[0]);
    } else if constexpr (sizeof(Result) == 16) {
      return as<Result>(low_half(__builtin_shufflevector(words, words, 0, 1, 4, 5, 0, 1, 4, 5)));
    } else {
      const auto joined = __builtin_shufflevector(low_half(words), high_half(words), 0, 4, 1, 5);
      return as<Result>(in_register<std::int64_t>(joined)[0]);
    }
  }
}

template <typename T, typename V>
OPSMITH_INLINE Raw<T, kCount<V>> convert_lanes(V v) {
  using From = Lane<V>;
  using Result = Raw<T, kCount<V>>;
  constexpr bool kIntegers = std::is_integral_v<From> && std::is_integral_v<T>;
  if constexpr (!kIntegers && (sizeof(From) < 4 || sizeof(T) < 4)) {
    return convert_lanes<T>(convert_lanes<std::int32_t>(v));
  } else if constexpr (kIntegers && sizeof(T) < sizeof(From)) {
    return narrow<T>(v);
  } else if constexpr (kIntegers && sizeof(T) > sizeof(From)) {
    return as<Result>(widen(v, Int<sizeof(T)>{}));
  } else if constexpr (sizeof(T) > sizeof(From)) {
    return widen(v, T{});
  } else {
    return __builtin_convertvector(v, Result);
  }
}

#endif

}  // namespace detail
}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
