// Turns random bits into normal values. The SDK's log, sin and cos use FMA where the CPU has it;
// the series here do not, so that every CPU level and every GPU gives the same bits.
//
// `Math` supplies the few steps that differ between the CPU's vectors and a GPU's scalars.
#pragma once

#include "opsmith/dtype.h"

#define OPSMITH_RANDOM_STEP OPSMITH_HOST_DEVICE __attribute__((always_inline)) inline

namespace opsmith::kernels {

// The sum of kCoefficient(i) * x^i over i in [kFirst, kEnd), divided by x^kFirst.
template <typename A, double (*kCoefficient)(int), int kEnd, int kFirst = 0, typename V>
OPSMITH_RANDOM_STEP V series(V x) {
  constexpr auto kLowest = static_cast<A>(kCoefficient(kFirst));
  if constexpr (kFirst + 1 == kEnd) {
    return V(kLowest);
  } else {
    return series<A, kCoefficient, kEnd, kFirst + 1>(x) * x + kLowest;
  }
}

constexpr double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }
constexpr double cos_term(int i) { return (i % 2 == 0 ? 1 : -1) / factorial(2 * i); }
constexpr double sin_term(int i) { return cos_term(i) / (2 * i + 1); }
constexpr double atanh_term(int i) { return 1.0 / (2 * i + 1); }

// The logarithm of a positive normal number.
template <typename Math, typename A, typename I, typename Ints, typename V>
OPSMITH_RANDOM_STEP V plain_log(V x) {
  constexpr int kMantissaBits = sizeof(A) == 8 ? 52 : 23;
  constexpr auto kRootHalf = __builtin_bit_cast(I, static_cast<A>(0.70710678118654752));
  const auto bits = bit_cast<decltype(Math::raw(Ints()))>(x);
  const auto exponent = (bits - kRootHalf) >> kMantissaBits;
  const auto near_one = bit_cast<V>(bits - (exponent << kMantissaBits));
  const auto s = (near_one - 1) / (near_one + 1);
  constexpr int kTerms = sizeof(A) == 8 ? 11 : 5;
  return Math::template cast<A>(bit_cast<Ints>(exponent)) * static_cast<A>(0.69314718055994531) +
         (s + s) * series<A, atanh_term, kTerms>(s * s);
}

template <typename V>
struct NormalPair {
  V first, second;
};

// The angle covers half a turn, where the series are short; the radius's sign gives the other half.
template <typename Math, typename A, typename Ints>
OPSMITH_RANDOM_STEP auto box_muller(Ints radius_bits, Ints angle_bits) {
  using I = std::conditional_t<sizeof(A) == 8, std::int64_t, std::int32_t>;
  constexpr auto kRange = std::uint64_t{1} << (8 * sizeof(I) - 1);
  constexpr A kStep = 1 / static_cast<A>(kRange);
  auto unit = (Math::template cast<A>(radius_bits & static_cast<I>(kRange - 1)) + 1) * kStep;
  const auto length = Math::sqrt(-2 * plain_log<Math, A, I, Ints>(unit));
  const auto radius = Math::where(radius_bits < 0, -length, length);
  const auto angle =
      Math::template cast<A>(angle_bits) * (static_cast<A>(1.5707963267948966) * kStep);
  constexpr int kTerms = sizeof(A) == 8 ? 11 : 7;
  return NormalPair<decltype(unit)>{radius * series<A, cos_term, kTerms>(angle * angle),
                                    radius * angle * series<A, sin_term, kTerms>(angle * angle)};
}

}  // namespace opsmith::kernels

#undef OPSMITH_RANDOM_STEP
