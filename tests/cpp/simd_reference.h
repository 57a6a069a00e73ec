// The true values of the vector functions, and the distance from them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "opsmith/simd.h"

namespace opsmith::simd::reference {

inline constexpr double kMaxUlp = 8;
inline constexpr double kWrong = std::numeric_limits<double>::infinity();

// A type in which libm's own error is negligible beside T's.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// Infinite if a NaN, an infinity or the sign of a zero is wrong.
template <typename T>
double ulp_error(T actual, Wide<T> exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) && std::isnan(actual) ? 0 : kWrong;
  }
  if (std::signbit(exact) != std::signbit(actual)) return kWrong;
  const auto rounded = static_cast<T>(exact);
  if (std::isinf(rounded) || std::isinf(actual)) return rounded == actual ? 0 : kWrong;
  // Masking finds the power of two below a value in a fraction of ilogb's time.
  constexpr std::uint64_t kExponent = std::uint64_t{0x7ff} << 52;
  const auto pattern = __builtin_bit_cast(std::uint64_t, static_cast<double>(exact)) & kExponent;
  auto binade = Wide<T>{__builtin_bit_cast(double, pattern)};
  if (binade > std::abs(exact)) binade /= 2;
  const Wide<T> ulp = std::max<Wide<T>>(binade, Limits::min()) * Limits::epsilon();
  return static_cast<double>(std::abs(actual - exact) / ulp);
}

template <typename T, int N = kLanes<T>>
struct Function {
  const char* name;
  Vec<T, N> (*vector)(Vec<T, N>);
  Wide<T> (*exact)(Wide<T>);
  double lowest = -kWrong;
  double highest = kWrong;

  // Infinite if the result is outside the function's range.
  [[nodiscard]] double error(T x, T result) const {
    return result < lowest || result > highest ? kWrong : ulp_error(result, exact(x));
  }
};

template <typename T, int N = kLanes<T>>
std::vector<Function<T, N>> functions() {
  using W = Wide<T>;
  return {
      {"sqrt", simd::sqrt, [](W x) { return std::sqrt(x); }, 0},
      {"rsqrt", simd::rsqrt, [](W x) { return 1 / std::sqrt(x); }},
      {"exp", simd::exp, [](W x) { return std::exp(x); }, 0},
      {"expm1", simd::expm1, [](W x) { return std::expm1(x); }, -1},
      {"log", simd::log, [](W x) { return std::log(x); }},
      {"log1p", simd::log1p, [](W x) { return std::log1p(x); }},
      {"sin", simd::sin, [](W x) { return std::sin(x); }, -1, 1},
      {"cos", simd::cos, [](W x) { return std::cos(x); }, -1, 1},
      {"tanh", simd::tanh, [](W x) { return std::tanh(x); }, -1, 1},
      {"erf", simd::erf, [](W x) { return std::erf(x); }, -1, 1},
      {"erfc", simd::erfc, [](W x) { return std::erfc(x); }, 0, 2},
      {"sigmoid", simd::sigmoid, [](W x) { return 1 / (1 + std::exp(-x)); }, 0, 1},
  };
}

template <typename T>
T uniform(std::mt19937_64& random, double low, double high) {
  return static_cast<T>(std::uniform_real_distribution<double>(low, high)(random));
}

// Any bit pattern, so every exponent is as likely as any other.
template <typename T>
T any_bits(std::mt19937_64& random) {
  return __builtin_bit_cast(T, static_cast<detail::Int<sizeof(T)>>(random()));
}

// An argument from one of the regions where some function changes its method or loses bits.
template <typename T>
T argument(std::mt19937_64& random) {
  const auto scaled = [&](int low, int high) {
    return std::ldexp(uniform<T>(random, -1, 1), uniform<int>(random, low, high));
  };
  switch (random() % 8) {
    case 0:
      return any_bits<T>(random);
    case 1:
      return scaled(-60, 60);
    case 2:
      return scaled(-60, 0) + (random() % 2 == 0 ? 1 : -1);
    case 3:
      return static_cast<T>(std::round(scaled(0, 44)) * std::acos(0.0L));
    case 4:
      return uniform<T>(random, -760, 760);
    case 5:
      return uniform<T>(random, -30, 30);
    default:
      return scaled(-3, 4);
  }
}

// An exponent that takes `base` anywhere from underflow to overflow.
template <typename T>
T exponent_for(T base, std::mt19937_64& random) {
  const double reach = 1.2 * std::numeric_limits<T>::max_exponent;
  const T exponent = uniform<T>(random, -reach, reach) / std::log2(std::abs(base));
  return base < 0 ? std::round(exponent) : exponent;
}

}  // namespace opsmith::simd::reference
