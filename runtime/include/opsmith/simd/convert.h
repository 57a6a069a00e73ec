// Casts, loads and stores.
#pragma once

#include "opsmith/simd/vec.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <int N>
OPSMITH_INLINE Raw<float, N> from_half(Raw<std::uint16_t, N> half) {
  using V = Raw<float, N>;
  const auto wide = convert_lanes<std::uint32_t>(half);
  const auto rest = (wide & 0x7fffU) << 13;
  // A subnormal is normalised by giving it a leading one, and then subtracting that one.
  const V normal = as<V>(rest + 0x38000000U);
  const V subnormal = as<V>(rest + 0x38800000U) - 0x1p-14F;
  const V finite = normal < 0x1p-14F ? subnormal : normal;
  return or_sign(normal >= 0x1p16F ? as<V>(rest | 0x7f800000U) : finite, as<V>(wide << 16));
}

template <int N>
OPSMITH_INLINE Raw<std::uint16_t, N> to_half(Raw<float, N> x) {
  const auto size = magnitude(x);
  const auto rest = bits(size);
  const auto normal = (rest - 0x38000000U + 0xfffU + ((rest >> 13) & 1U)) >> 13;
  // Adding one half leaves the rounded subnormal in the low bits.
  const auto finite = size < 0x1p-14F ? bits(size + 0.5F) & 0x7ffU : normal;
  const auto infinite = 0x7c00U | (bits(size != size) & 0x200U);  // NOLINT(misc-redundant-*)
  return convert_lanes<std::uint16_t>((size < 65520.0F ? finite : infinite) | (sign_bit(x) >> 16));
}

#if OPSMITH_SIMD_X86 >= 3
// Clang 14 would move a comparison back to before the widening, and then do it lane by lane.
template <typename V>
OPSMITH_INLINE V opaque(V v) {
#ifdef __clang__
  asm("" : "+v"(v));
#endif
  return v;
}

template <>
OPSMITH_INLINE F32x4 from_half<4>(Raw<std::uint16_t, 4> half) {
  return opaque(__builtin_ia32_vcvtph2ps(in_register<short>(half)));
}

template <>
OPSMITH_INLINE F32x8 from_half<8>(Raw<std::uint16_t, 8> half) {
  return opaque(__builtin_ia32_vcvtph2ps256(as<Raw<short, 8>>(half)));
}

template <>
OPSMITH_INLINE Raw<std::uint16_t, 4> to_half<4>(F32x4 x) {
  return bits(low_half(__builtin_ia32_vcvtps2ph(x, 0)));
}

template <>
OPSMITH_INLINE Raw<std::uint16_t, 8> to_half<8>(F32x8 x) {
  return bits(__builtin_ia32_vcvtps2ph256(x, 0));
}
#endif

#if OPSMITH_SIMD_X86 >= 4
template <>
OPSMITH_INLINE F32x16 from_half<16>(Raw<std::uint16_t, 16> half) {
  return opaque(__builtin_ia32_vcvtph2ps512_mask(as<Raw<short, 16>>(half), F32x16{}, -1, kCurrent));
}

template <>
OPSMITH_INLINE Raw<std::uint16_t, 16> to_half<16>(F32x16 x) {
  return bits(__builtin_ia32_vcvtps2ph512_mask(x, 0, Raw<short, 16>{}, -1));
}
#endif

// The bits of x, rounded so that their upper half is a bfloat16; the lower half is left as junk.
template <typename V>
OPSMITH_INLINE Unsigned<V> round_to_bfloat16(V x) {
  const auto all = bits(x);
  // A lane of ones is a NaN, whatever the carry did.
  return (all + 0x7fffU + ((all >> 16) & 1U)) | bits(x != x);  // NOLINT(misc-redundant-expression)
}

// Clears the low bits, and sets the one above them if any was set. A later rounding to at least
// two bits fewer then gives what rounding the original would have.
template <int Bits, typename V>
OPSMITH_INLINE V round_to_odd(V v) {
  constexpr auto kLow = (Lane<Unsigned<V>>{1} << Bits) - 1;
  return as<V>((bits(v) | ((bits(v) & kLow) + kLow)) & ~kLow);
}

// A float that rounds to either half type as `v` itself would.
template <typename V>
OPSMITH_INLINE Raw<float, kCount<V>> before_half(V v) {
  using T = Lane<V>;
  if constexpr (std::is_same_v<T, double>) {
    // Keeping only 12 bits makes the conversion exact among float's subnormals too.
    return convert_lanes<float>(round_to_odd<40>(v));
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    const auto large = (v > (T{1} << 52)) | (v < -(T{1} << 52));
    return before_half(convert_lanes<double>(large ? round_to_odd<11>(v) : v));
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    const auto large = (v > (1 << 23)) | (v < -(1 << 23));
    return convert_lanes<float>(large ? round_to_odd<8>(v) : v);
  } else {
    return convert_lanes<float>(v);
  }
}

// Truncates and saturates, with NaN as 0.
template <typename S, typename V>
OPSMITH_INLINE Raw<S, kCount<V>> to_integer(V x) {
  using T = Lane<V>;
  constexpr std::uint64_t kEnd = std::uint64_t{1} << (8 * sizeof(S) - std::is_signed_v<S>);
  constexpr T kLowest = std::is_signed_v<S> ? -static_cast<T>(kEnd) : 0;
  x = larger(splat<V>(kLowest), x == x ? x : V{});  // NOLINT(misc-redundant-expression)
  if constexpr (sizeof(S) < sizeof(T)) {
    return convert_lanes<S>(lesser(splat<V>(kEnd - 1), x));
  } else {
    // T cannot hold the largest integer, so it is put in after the conversion.
    const auto over = as<Signed<V>>(x >= static_cast<T>(kEnd));
    return convert_lanes<S>(over ? V{} : x) | (convert_lanes<S>(over) & static_cast<S>(kEnd - 1));
  }
}

// The lanes as numbers: a bool is 0 or 1.
template <typename T, int N>
OPSMITH_INLINE auto numeric(Vec<T, N> v) {
  if constexpr (std::is_same_v<T, bool>) {
    return convert_lanes<Int<N == kVectorBytes ? 1 : 4>>(v.raw) & 1;
  } else {
    return v.raw;
  }
}

// The lanes as they lie in memory.
template <typename S, int N>
using Stored = Raw<std::conditional_t<kIsHalf<S>, std::uint16_t,
                                      std::conditional_t<std::is_same_v<S, bool>, std::int8_t, S>>,
                   N>;

template <typename S, int N>
OPSMITH_INLINE Vec<Acc<S>, N> decode(Stored<S, N> stored) {
  using Result = Vec<Acc<S>, N>;
  if constexpr (std::is_same_v<S, Half>) {
    return Result::from_raw(from_half<N>(stored));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return Result::from_raw(as<Raw<float, N>>(convert_lanes<std::uint32_t>(stored) << 16));
  } else if constexpr (std::is_same_v<S, bool>) {
    return to_mask(convert_lanes<typename Result::Lane>(stored) != 0);
  } else {
    return Result::from_raw(stored);
  }
}

}  // namespace detail

// Converts to S, and holds the result as S is computed. A half type really rounds, once. Float to
// integer truncates and saturates, with NaN as 0; integer to integer wraps.
template <typename S, typename U, int N>
OPSMITH_INLINE Vec<Acc<S>, N> cast(Vec<U, N> v) {
  using Result = Vec<Acc<S>, N>;
  if constexpr (std::is_same_v<S, U>) {
    return v;
  } else if constexpr (std::is_same_v<S, bool>) {
    return not_equal(v, Vec<U, N>(0));
  } else if constexpr (std::is_same_v<S, Half>) {
    return detail::decode<Half, N>(detail::to_half<N>(detail::before_half(detail::numeric(v))));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    const auto rounded = detail::round_to_bfloat16(detail::before_half(detail::numeric(v)));
    return Result::from_raw(detail::as<typename Result::Raw>(rounded & 0xffff0000U));
  } else if constexpr (kIsFloat<U> && !kIsFloat<S>) {
    return Result::from_raw(detail::to_integer<S>(v.raw));
  } else {
    return Result::from_raw(detail::convert_lanes<S>(detail::numeric(v)));
  }
}

namespace detail {

template <typename S, typename U, int N>
OPSMITH_INLINE Stored<S, N> encode(Vec<U, N> v) {
  if constexpr (std::is_same_v<S, Half>) {
    return to_half<N>(before_half(numeric(v)));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return convert_lanes<std::uint16_t>(round_to_bfloat16(before_half(numeric(v))) >> 16);
  } else if constexpr (std::is_same_v<S, bool>) {
    return convert_lanes<std::int8_t>(cast<bool>(v).raw & 1);
  } else {
    return cast<S>(v).raw;
  }
}

}  // namespace detail

// Reads N values from any address. Any non-zero byte is a true bool.
template <int N, typename S>
OPSMITH_INLINE Vec<Acc<S>, N> load(const S* p) {
  detail::Stored<S, N> stored;
  __builtin_memcpy(&stored, p, sizeof(stored));
  return detail::decode<S, N>(stored);
}

// Reads the first `count` values, where 0 <= count <= N, and sets the other lanes to `fill`.
template <int N, typename S>
OPSMITH_INLINE Vec<Acc<S>, N> load(const S* p, Index count, Acc<S> fill) {
  using Position = Vec<typename Vec<bool, N>::Lane, N>;
  detail::Stored<S, N> stored{};
  if (count > 0) __builtin_memcpy(&stored, p, count * sizeof(S));
  const Position end(static_cast<typename Position::Element>(count));
  const auto inside = less(iota<typename Position::Element, N>(), end);
  return where(inside, detail::decode<S, N>(stored), Vec<Acc<S>, N>(fill));
}

// Writes N values to any address, converted as by cast<S>.
template <typename S, typename U, int N>
OPSMITH_INLINE void store(S* p, Vec<U, N> v) {
  const auto stored = detail::encode<S>(v);
  __builtin_memcpy(static_cast<void*>(p), &stored, sizeof(stored));
}

// Writes the first `count` lanes, where 0 <= count <= N.
template <typename S, typename U, int N>
OPSMITH_INLINE void store(S* p, Vec<U, N> v, Index count) {
  const auto stored = detail::encode<S>(v);
  if (count > 0) __builtin_memcpy(static_cast<void*>(p), &stored, count * sizeof(S));
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
