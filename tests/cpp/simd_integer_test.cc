#include <algorithm>

#include "simd_testing.h"

namespace opsmith::simd {
namespace {

// Holds any product of two lanes.
__extension__ using Exact = __int128;

Exact floor_quotient(Exact a, Exact b) {
  if (b == 0) return 0;
  return (a - (a % b + b) % b) / b;
}

std::uint64_t wrapped_power(std::uint64_t base, std::uint64_t exponent) {
  if (exponent == 0) return 1;
  return wrapped_power(base * base, exponent / 2) * (exponent % 2 == 1 ? base : 1);
}

template <typename V>
class SimdInteger : public testing::Test {};
TYPED_TEST_SUITE(SimdInteger, IntegerVecs);

TYPED_TEST(SimdInteger, ArithmeticWraps) {
  EXPECT_LANES(a + b, Exact{a} + b);
  EXPECT_LANES(fma(a, b, -a) - b, Exact{a} * b - a - b);
  EXPECT_LANES(abs(a), std::max<Exact>(a, -Exact{a}));
  EXPECT_LANES(sign(a), std::clamp<Exact>(a, -1, 1));
  EXPECT_LANES(floor(ceil(round(a))), a);
}

TYPED_TEST(SimdInteger, DivisionFloorsAndNeverTraps) {
  EXPECT_LANES(floor_divide(a, b), floor_quotient(a, b));
  EXPECT_LANES(remainder(a, b), b == 0 ? 0 : a - floor_quotient(a, b) * b);
}

TYPED_TEST(SimdInteger, PowerWrapsAndIsZeroForNegativeExponents) {
  EXPECT_LANES(power(a, b), Exact{b} < 0 ? 0 : wrapped_power(a, b));
}

TYPED_TEST(SimdInteger, BitsAndOrder) {
  EXPECT_LANES((a & b) ^ (~a | 5), (a & b) ^ (~a | 5));
  EXPECT_LANES(minimum(a, b), std::min(a, b));
  EXPECT_LANES(maximum(a, b), std::max(a, b));
  EXPECT_LANES(where(a < b, a, 1 - b), a < b ? a : 1 - Exact{b});
  EXPECT_LANES((a >= b) | isnan(a) | isinf(a), a >= b);
}

TYPED_TEST(SimdInteger, ReductionsSeeEveryLane) {
  using T = typename TypeParam::Element;
  constexpr int kSize = TypeParam::kSize;
  const auto lanes = iota<T, kSize>();
  EXPECT_EQ(reduce_sum(lanes + 1), static_cast<T>(kSize * (kSize + 1) / 2));
  for (T i = 0; i < kSize; ++i) {
    EXPECT_EQ(reduce_max(where(lanes == i, TypeParam(99), lanes)), 99);
    EXPECT_EQ(reduce_min(where(lanes == i, TypeParam(1), lanes + 2)), 1);
  }
}

}  // namespace
}  // namespace opsmith::simd
