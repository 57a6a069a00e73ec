// The target, and helpers on the compiler's own vector types.
#pragma once

#include <cstdint>
#include <type_traits>

// Each target has its own namespace, so that the linker cannot merge code built for two of them.
// OPSMITH_SIMD_X86 is the x86-64 level whose builtins are used, or 0 for portable code alone.
#if defined(OPSMITH_SIMD_PORTABLE) || !defined(__x86_64__) || !defined(__SSE4_2__)
#define OPSMITH_SIMD_X86 0
#define OPSMITH_SIMD_TARGET portable
#elif !defined(__AVX2__) || !defined(__FMA__) || !defined(__F16C__)
#define OPSMITH_SIMD_X86 2
#define OPSMITH_SIMD_TARGET x86_v2
#elif !defined(__AVX512BW__) || !defined(__AVX512DQ__) || !defined(__AVX512VL__)
#define OPSMITH_SIMD_X86 3
#define OPSMITH_SIMD_TARGET x86_v3
#else
#define OPSMITH_SIMD_X86 4
#define OPSMITH_SIMD_TARGET x86_v4
#endif

#define OPSMITH_INLINE [[gnu::always_inline]] inline

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {

// The size of a native vector.
inline constexpr int kVectorBytes = OPSMITH_SIMD_X86 == 4 ? 64 : OPSMITH_SIMD_X86 == 3 ? 32 : 16;

// Whether `fma` rounds once; otherwise it is a multiplication and an addition.
#if OPSMITH_SIMD_X86 >= 3 || defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

namespace detail {

template <typename T, int N>
struct RawOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

template <typename T, int N>
using Raw = typename RawOf<T, N>::Type;

template <typename V>
using Lane = std::remove_cvref_t<decltype(V{}[0])>;

template <typename V>
inline constexpr int kCount = sizeof(V) / sizeof(Lane<V>);

template <int Bytes>
using Int = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t,
                       std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

template <typename V>
using Signed = Raw<Int<sizeof(Lane<V>)>, kCount<V>>;

template <typename V>
using Unsigned = Raw<std::make_unsigned_t<Int<sizeof(Lane<V>)>>, kCount<V>>;

template <typename To, typename From>
OPSMITH_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename V>
OPSMITH_INLINE Unsigned<V> bits(V v) {
  return as<Unsigned<V>>(v);
}

// Subtracting zero, unlike adding it, keeps the sign of a negative zero.
template <typename V>
OPSMITH_INLINE V splat(Lane<V> value) {
  return value - V{};
}

template <typename V, typename F, typename... Vs>
OPSMITH_INLINE V map_lanes(F function, V first, Vs... rest) {
  V result{};
  for (int i = 0; i < kCount<V>; ++i) result[i] = function(first[i], rest[i]...);
  return result;
}

// <utility>'s integer sequence would cost more to parse than this whole file.
template <int... Is>
struct Indices {};

#if __has_builtin(__integer_pack)
template <int N>
using MakeIndices = Indices<__integer_pack(N)...>;
#else
template <typename, int... Is>
using TypedIndices = Indices<Is...>;
template <int N>
using MakeIndices = __make_integer_seq<TypedIndices, int, N>;
#endif

template <int First, typename V, int... Is>
OPSMITH_INLINE Raw<Lane<V>, sizeof...(Is)> slice(V a, V b, Indices<Is...> /*unused*/) {
  return __builtin_shufflevector(a, b, (First + Is)...);
}

template <typename V>
OPSMITH_INLINE auto low_half(V v) {
  return slice<0>(v, v, MakeIndices<kCount<V> / 2>{});
}

template <typename V>
OPSMITH_INLINE auto high_half(V v) {
  return slice<kCount<V> / 2>(v, v, MakeIndices<kCount<V> / 2>{});
}

template <typename V>
OPSMITH_INLINE auto concat(V low, V high) {
  return slice<0>(low, high, MakeIndices<kCount<V> * 2>{});
}

template <typename V>
inline constexpr bool kIsSingle = std::is_same_v<Lane<V>, float>;

// The argument that suits V's precision.
template <typename V>
constexpr Lane<V> pick(float for_float, double for_double) {
  return static_cast<Lane<V>>(kIsSingle<V> ? for_float : for_double);
}

template <typename V>
inline constexpr int kMantissaBits = kIsSingle<V> ? 23 : 52;

template <typename V>
inline constexpr auto kInfinity = static_cast<Lane<V>>(__builtin_inf());

template <typename V>
inline constexpr auto kNan = static_cast<Lane<V>>(__builtin_nan(""));

template <typename V>
OPSMITH_INLINE Unsigned<V> sign_bit(V x) {
  return bits(x) & bits(-V{});
}

template <typename V>
OPSMITH_INLINE V magnitude(V x) {
  return as<V>(bits(x) & ~bits(-V{}));
}

// Sets the sign of `value` wherever `x` has it set.
template <typename V>
OPSMITH_INLINE V or_sign(V value, V x) {
  return as<V>(bits(value) | sign_bit(x));
}

}  // namespace detail
}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
