// Every elementwise formula function on one value, for host and device.
//
// The results are those that opsmith/simd.h documents. Compile with -fmad=false, so that arithmetic
// rounds as it is written, and gives the bits that it does on the CPU.
#pragma once

#include <cmath>

#include "opsmith/dtype.h"

namespace opsmith::cuda::scalar {

#define OPSMITH_SCALAR  \
  template <typename T> \
  OPSMITH_HOST_DEVICE inline

// Integers are made unsigned, so that they wrap.
OPSMITH_SCALAR auto wrapping(T x) {
  if constexpr (kIsFloat<T>) {
    return x;
  } else {
    return static_cast<std::make_unsigned_t<T>>(x);
  }
}

OPSMITH_SCALAR T add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
OPSMITH_SCALAR T subtract(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
OPSMITH_SCALAR T multiply(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
OPSMITH_SCALAR T divide(T a, T b) { return a / b; }
OPSMITH_SCALAR T negative(T x) { return static_cast<T>(-wrapping(x)); }
OPSMITH_SCALAR T bitwise_and(T a, T b) { return static_cast<T>(a & b); }
OPSMITH_SCALAR T bitwise_or(T a, T b) { return static_cast<T>(a | b); }
OPSMITH_SCALAR T bitwise_xor(T a, T b) { return static_cast<T>(a ^ b); }
OPSMITH_SCALAR T invert(T x) { return static_cast<T>(x ^ static_cast<T>(-1)); }
OPSMITH_SCALAR bool less(T a, T b) { return a < b; }
OPSMITH_SCALAR bool less_equal(T a, T b) { return a <= b; }
OPSMITH_SCALAR bool greater(T a, T b) { return a > b; }
OPSMITH_SCALAR bool greater_equal(T a, T b) { return a >= b; }
OPSMITH_SCALAR bool equal(T a, T b) { return a == b; }
OPSMITH_SCALAR bool not_equal(T a, T b) { return a != b; }
OPSMITH_SCALAR T where(bool mask, T a, T b) { return mask ? a : b; }
OPSMITH_SCALAR bool isnan(T x) { return not_equal(x, x); }
OPSMITH_SCALAR bool is_negative(T x) { return less(x, T{0}); }

OPSMITH_SCALAR T abs(T x) {
  if constexpr (kIsFloat<T>) {
    return std::fabs(x);
  } else {
    return is_negative(x) ? negative(x) : x;
  }
}

OPSMITH_SCALAR bool isinf(T x) {
  if constexpr (kIsFloat<T>) return abs(x) == static_cast<T>(HUGE_VAL);
  return false;
}

OPSMITH_SCALAR T sign(T x) { return isnan(x) ? x : static_cast<T>((x > 0) - is_negative(x)); }

// The instruction keeps a NaN, which fmaxf drops.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
__device__ inline float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
__device__ inline float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
OPSMITH_SCALAR T maximum(T a, T b) { return a > b || isnan(a) ? a : b; }
OPSMITH_SCALAR T minimum(T a, T b) { return a < b || isnan(a) ? a : b; }

#define OPSMITH_FROM_LIBM(name, function)            \
  OPSMITH_SCALAR T name(T x) {                       \
    if constexpr (kIsFloat<T>) x = std::function(x); \
    return x;                                        \
  }
OPSMITH_FROM_LIBM(floor, floor)
OPSMITH_FROM_LIBM(ceil, ceil)
OPSMITH_FROM_LIBM(round, rint)
OPSMITH_FROM_LIBM(sqrt, sqrt)
OPSMITH_FROM_LIBM(exp, exp)
OPSMITH_FROM_LIBM(expm1, expm1)
OPSMITH_FROM_LIBM(log, log)
OPSMITH_FROM_LIBM(log1p, log1p)
OPSMITH_FROM_LIBM(sin, sin)
OPSMITH_FROM_LIBM(cos, cos)
OPSMITH_FROM_LIBM(tanh, tanh)
OPSMITH_FROM_LIBM(erf, erf)
OPSMITH_FROM_LIBM(erfc, erfc)
#undef OPSMITH_FROM_LIBM

OPSMITH_SCALAR T rsqrt(T x) {
#ifdef __CUDA_ARCH__
  return ::rsqrt(x);
#else
  return 1 / sqrt(x);
#endif
}

// Within 1 ULP, where neither `x` nor the result is subnormal.
OPSMITH_SCALAR T reciprocal(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return 1 / x;
}

OPSMITH_SCALAR T sigmoid(T x) {
  const T small = exp(-abs(x));
  return (x < 0 ? small : T{1}) * reciprocal(1 + small);
}

// These are long, and so are not repeated for each lane.
#define OPSMITH_LONG_SCALAR \
  template <typename T>     \
  OPSMITH_HOST_DEVICE OPSMITH_NO_INLINE

OPSMITH_LONG_SCALAR T power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return std::pow(base, exponent);
  } else {
    T result = is_negative(exponent) ? 0 : 1;
    for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
      if (exponent % 2 != 0) result = multiply(result, base);
    }
    return result;
  }
}

// Where truncation, which left `rest`, rounded the quotient up.
OPSMITH_SCALAR bool rounded_up(T rest, T b) {
  return rest != 0 && is_negative(rest) != is_negative(b);
}

OPSMITH_LONG_SCALAR T floor_divide(T a, T b) {
  if constexpr (kIsFloat<T>) {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    const T quotient = (a - rest) / b - static_cast<T>(rounded_up(rest, b));
    if (quotient == 0) return std::copysign(T{0}, a / b);
    // The division may have missed the integer that it stands for.
    return floor(quotient) + static_cast<T>(quotient - floor(quotient) > T{0.5});
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return negative(a);
    return static_cast<T>(a / b - rounded_up<T>(a % b, b));
  }
}

OPSMITH_LONG_SCALAR T remainder(T a, T b) {
  if constexpr (kIsFloat<T>) {
    const T rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(T{0}, b) : rounded_up(rest, b) ? rest + b : rest;
  } else {
    return b == 0 ? T{0} : subtract(a, multiply(floor_divide(a, b), b));
  }
}

// Clears the low bits, and sets the one above them if any was set. A later rounding to at least
// two bits fewer then gives what rounding the original would have.
template <int kBits>
OPSMITH_HOST_DEVICE inline Index round_to_odd(Index bits) {
  constexpr Index kLow = (Index{1} << kBits) - 1;
  return (bits | ((bits & kLow) + kLow)) & ~kLow;
}

// A float that rounds to either half type as `x` itself would.
OPSMITH_SCALAR float before_half(T x) {
  if constexpr (std::is_same_v<T, double>) {
    return static_cast<float>(bit_cast<double>(round_to_odd<40>(bit_cast<Index>(x))));
  } else if constexpr (kIsOneOf<T, std::int32_t, std::int64_t>) {
    const Index whole = x;
    const bool is_large = whole > Index{1} << 52 || whole < -(Index{1} << 52);
    return before_half(static_cast<double>(is_large ? round_to_odd<11>(whole) : whole));
  } else {
    return static_cast<float>(x);
  }
}

// A half type really rounds, once. Float to integer truncates and saturates, with NaN as 0.
template <typename S, typename T>
OPSMITH_HOST_DEVICE inline S convert(T x) {
  if constexpr (kIsHalf<S>) {
    return S(before_half(x));
  } else if constexpr (kIsFloat<T> && !kIsFloat<S> && !std::is_same_v<S, bool>) {
    constexpr std::uint64_t kEnd = std::uint64_t{1} << (8 * sizeof(S) - std::is_signed_v<S>);
    constexpr T kLowest = std::is_signed_v<S> ? -static_cast<T>(kEnd) : 0;
    if (x >= static_cast<T>(kEnd)) return static_cast<S>(kEnd - 1);
    return static_cast<S>(isnan(x) ? 0 : x < kLowest ? kLowest : x);
  } else {
    return static_cast<S>(x);
  }
}

#undef OPSMITH_SCALAR
#undef OPSMITH_LONG_SCALAR

}  // namespace opsmith::cuda::scalar
