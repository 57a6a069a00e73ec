// The element types, and conversions between them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opsmith/abi.h"

#define OPSMITH_PRAGMA(text) _Pragma(#text)

// For code that CUDA kernels share with the host.
#ifdef __CUDACC__
#define OPSMITH_HOST_DEVICE __host__ __device__
#define OPSMITH_NO_INLINE __noinline__
#else
#define OPSMITH_HOST_DEVICE
#define OPSMITH_NO_INLINE __attribute__((noinline))
#endif
#ifdef __CUDA_ARCH__
#define OPSMITH_UNROLL(...) OPSMITH_PRAGMA(unroll __VA_ARGS__)
#else
#define OPSMITH_UNROLL(...)
#endif

namespace opsmith {

using Index = std::int64_t;

template <typename To, typename From>
OPSMITH_HOST_DEVICE constexpr To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

// An IEEE binary16 value. Arithmetic on it happens in float.
struct Half {
  std::uint16_t bits;

  Half() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPSMITH_HOST_DEVICE constexpr Half(float value) : bits(round(value)) {}

  // NOLINTNEXTLINE(google-explicit-constructor)
  OPSMITH_HOST_DEVICE constexpr operator float() const {
#ifdef __CUDA_ARCH__
    float value = 0;
    if (!std::is_constant_evaluated()) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    if (!std::is_constant_evaluated()) return value;
#endif
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t rest = (bits & 0x7fffU) << 13;
    // Scaling moves the exponent to float's bias, and normalises a subnormal.
    const std::uint32_t magnitude =
        rest >= 0x0f800000U
            ? rest | 0x7f800000U
            : __builtin_bit_cast(std::uint32_t, __builtin_bit_cast(float, rest) * 0x1p112F);
    return __builtin_bit_cast(float, sign | magnitude);
  }

 private:
  OPSMITH_HOST_DEVICE static constexpr std::uint16_t round(float value) {
#ifdef __CUDA_ARCH__
    std::uint16_t rounded = 0;
    if (!std::is_constant_evaluated()) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    if (!std::is_constant_evaluated()) return rounded;
#endif
    const auto all = __builtin_bit_cast(std::uint32_t, value);
    const std::uint32_t sign = (all >> 16) & 0x8000U;
    const std::uint32_t rest = all & 0x7fffffffU;
    if (rest > 0x7f800000U) return static_cast<std::uint16_t>(sign | 0x7e00U);
    if (rest >= 0x477ff000U) return static_cast<std::uint16_t>(sign | 0x7c00U);
    if (rest < 0x38800000U) {
      // Adding one half leaves the rounded subnormal in the low bits.
      const float shifted = __builtin_bit_cast(float, rest) + 0.5F;
      return static_cast<std::uint16_t>(sign |
                                        (__builtin_bit_cast(std::uint32_t, shifted) & 0x7ffU));
    }
    const std::uint32_t to_even = 0xfffU + ((rest >> 13) & 1U);
    return static_cast<std::uint16_t>(sign | ((rest - 0x38000000U + to_even) >> 13));
  }
};

// The upper half of a float. Arithmetic on it happens in float.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPSMITH_HOST_DEVICE constexpr BFloat16(float value) : bits(round(value)) {}

  // NOLINTNEXTLINE(google-explicit-constructor)
  OPSMITH_HOST_DEVICE constexpr operator float() const {
    return __builtin_bit_cast(float, static_cast<std::uint32_t>(bits) << 16);
  }

 private:
  OPSMITH_HOST_DEVICE static constexpr std::uint16_t round(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    std::uint16_t rounded = 0;
    if (!std::is_constant_evaluated()) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    if (!std::is_constant_evaluated()) return rounded;
#endif
    const auto all = __builtin_bit_cast(std::uint32_t, value);
    if ((all & 0x7fffffffU) > 0x7f800000U) return static_cast<std::uint16_t>((all >> 16) | 0x40U);
    return static_cast<std::uint16_t>((all + 0x7fffU + ((all >> 16) & 1U)) >> 16);
  }
};

enum class DType : std::int64_t {
  kBool = kOpsmithBool,
  kUInt8 = kOpsmithUInt8,
  kInt8 = kOpsmithInt8,
  kInt32 = kOpsmithInt32,
  kInt64 = kOpsmithInt64,
  kFloat16 = kOpsmithFloat16,
  kBFloat16 = kOpsmithBFloat16,
  kFloat32 = kOpsmithFloat32,
  kFloat64 = kOpsmithFloat64,
};

template <typename T, typename... Options>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Options> || ...);

template <typename T>
inline constexpr bool kIsHalf = kIsOneOf<T, Half, BFloat16>;

template <typename T>
inline constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

// The type that T is computed in: float for the half types, otherwise T.
template <typename T>
using Acc = std::conditional_t<kIsHalf<T>, float, T>;

// The highest or the lowest value of a type that is computed in.
template <typename T>
OPSMITH_HOST_DEVICE constexpr T extreme(bool highest) {
  if constexpr (kIsFloat<T>) {
    return static_cast<T>(highest ? __builtin_huge_val() : -__builtin_huge_val());
  } else {
    constexpr auto kLowest = static_cast<T>(std::is_signed_v<T> ? 1ULL << (8 * sizeof(T) - 1) : 0);
    return highest ? static_cast<T>(kLowest ^ static_cast<T>(-1)) : kLowest;
  }
}

template <typename T>
requires kIsOneOf<T, bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t, Half, BFloat16,
                  float, double>
inline constexpr DType kDType = std::is_same_v<T, bool>           ? DType::kBool
                                : std::is_same_v<T, std::uint8_t> ? DType::kUInt8
                                : std::is_same_v<T, std::int8_t>  ? DType::kInt8
                                : std::is_same_v<T, std::int32_t> ? DType::kInt32
                                : std::is_same_v<T, std::int64_t> ? DType::kInt64
                                : std::is_same_v<T, Half>         ? DType::kFloat16
                                : std::is_same_v<T, BFloat16>     ? DType::kBFloat16
                                : std::is_same_v<T, float>        ? DType::kFloat32
                                                                  : DType::kFloat64;

}  // namespace opsmith
