// Turns random bits into normal values. The SDK's log, sin and cos use FMA where the CPU has it;
// the series here do not, so that every CPU level gives the same bits.
#pragma once

#include "common/vectors.h"

namespace opsmith::kernels {

// The sum of kCoefficient(i) * x^i over i in [kFirst, kEnd), divided by x^kFirst.
template <double (*kCoefficient)(int), int kEnd, int kFirst = 0, typename A, int N>
OPSMITH_INLINE simd::Vec<A, N> series(simd::Vec<A, N> x) {
  constexpr auto kLowest = static_cast<A>(kCoefficient(kFirst));
  if constexpr (kFirst + 1 == kEnd) {
    return simd::Vec<A, N>(kLowest);
  } else {
    return series<kCoefficient, kEnd, kFirst + 1>(x) * x + kLowest;
  }
}

constexpr double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }
constexpr double cos_term(int i) { return (i % 2 == 0 ? 1 : -1) / factorial(2 * i); }
constexpr double sin_term(int i) { return cos_term(i) / (2 * i + 1); }
constexpr double atanh_term(int i) { return 1.0 / (2 * i + 1); }

// The logarithm of a positive normal number.
template <typename I, typename A, int N>
OPSMITH_INLINE simd::Vec<A, N> plain_log(simd::Vec<A, N> x) {
  using Ints = simd::Vec<I, N>;
  constexpr int kMantissaBits = sizeof(A) == 8 ? 52 : 23;
  constexpr auto kRootHalf = __builtin_bit_cast(I, static_cast<A>(0.70710678118654752));
  const auto bits = __builtin_bit_cast(Ints, x).raw;
  const auto exponent = (bits - kRootHalf) >> kMantissaBits;
  const auto near_one = __builtin_bit_cast(simd::Vec<A, N>, bits - (exponent << kMantissaBits));
  const auto s = (near_one - 1) / (near_one + 1);
  constexpr int kTerms = sizeof(A) == 8 ? 11 : 5;
  return simd::cast<A>(Ints::from_raw(exponent)) * static_cast<A>(0.69314718055994531) +
         (s + s) * series<atanh_term, kTerms>(s * s);
}

template <typename V>
struct NormalPair {
  V first, second;
};

// The angle covers half a turn, where the series are short; the radius's sign gives the other half.
template <typename A, typename I, int N>
OPSMITH_INLINE NormalPair<simd::Vec<A, N>> box_muller(simd::Vec<I, N> radius_bits,
                                                      simd::Vec<I, N> angle_bits) {
  constexpr auto kRange = std::uint64_t{1} << (8 * sizeof(I) - 1);
  constexpr A kStep = 1 / static_cast<A>(kRange);
  const auto unit = (simd::cast<A>(radius_bits & static_cast<I>(kRange - 1)) + 1) * kStep;
  const auto length = simd::sqrt(-2 * plain_log<I>(unit));
  const auto radius = simd::where(radius_bits < 0, -length, length);
  const auto angle = simd::cast<A>(angle_bits) * (static_cast<A>(1.5707963267948966) * kStep);
  constexpr int kTerms = sizeof(A) == 8 ? 11 : 7;
  return {radius * series<cos_term, kTerms>(angle * angle),
          radius * angle * series<sin_term, kTerms>(angle * angle)};
}

}  // namespace opsmith::kernels
