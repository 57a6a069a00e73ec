#include "opsmith/simd.h"

#include <array>
#include <random>
#include <utility>

#include "simd_testing.h"

namespace opsmith::simd {
namespace {

static_assert(kLanes<bool> == kVectorBytes);
static_assert(kLanes<Half, std::int8_t> == kVectorBytes / 4);
static_assert(kLanes<float, std::int64_t, bool> == kVectorBytes / 8);
static_assert(sizeof(Beside<bool, double>) == kVectorBytes);

template <typename V>
class SimdMask : public testing::Test {};
TYPED_TEST_SUITE(SimdMask, MaskVecs);

TYPED_TEST(SimdMask, FollowsTheTruthTables) {
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const TypeParam x(a);
      const TypeParam y(b);
      const std::array results = {x & y,
                                  x | y,
                                  x ^ y,
                                  ~x,
                                  x<y, x <= y, x> y,
                                  x >= y,
                                  x == y,
                                  x != y,
                                  minimum(x, y),
                                  maximum(x, y),
                                  where(x, y, ~y)};
      const std::array expected = {a && b,  a || b, a != b, !a,     !a && b, !a || b, a && !b,
                                   a || !b, a == b, a != b, a && b, a || b,  a == b};
      for (std::size_t i = 0; i < results.size(); ++i) {
        EXPECT_TRUE(all(results[i] == expected[i])) << "row " << i << " on " << a << b;
        EXPECT_EQ(results[i][TypeParam::kSize - 1], expected[i]) << "row " << i;
      }
    }
  }
}

TYPED_TEST(SimdMask, AnyAndAllSeeEveryLane) {
  EXPECT_FALSE(any(TypeParam(false)));
  EXPECT_TRUE(all(TypeParam(true)));
  for (std::uint8_t i = 0; i < TypeParam::kSize; ++i) {
    const TypeParam one = iota<std::uint8_t, TypeParam::kSize>() == i;
    EXPECT_TRUE(any(one));
    EXPECT_FALSE(all(~one));
  }
}

// The floored quotient and its remainder, by NumPy's rules.
template <typename T>
std::pair<T, T> divmod(T a, T b) {
  const T rest = std::fmod(a, b);
  if (b == 0) return {a / b, rest};
  const bool step_down = rest != 0 && (rest < 0) != (b < 0);
  const T quotient = (a - rest) / b - (step_down ? 1 : 0);
  const T whole = std::floor(quotient) + (quotient - std::floor(quotient) > T{0.5} ? 1 : 0);
  return {quotient == 0 ? std::copysign(T{0}, a / b) : whole,
          rest == 0 ? std::copysign(T{0}, b) : rest + (step_down ? b : 0)};
}

template <typename V>
class SimdFloat : public testing::Test {};
TYPED_TEST_SUITE(SimdFloat, FloatVecs);

TYPED_TEST(SimdFloat, ArithmeticIsIeee) {
  EXPECT_LANES(a + b, a + b);
  EXPECT_LANES(2 - a * b, 2 - a * b);
  EXPECT_LANES(-a / b, -a / b);
  EXPECT_LANES(fma(a, b, -b), kHasFma ? std::fma(a, b, -b) : a * b - b);
  EXPECT_LANES(abs(a), std::abs(a));
  EXPECT_LANES(sign(a), std::isnan(a) ? kNaN : (a > 0) - (a < 0));
  EXPECT_LANES(floor(a), std::floor(a));
  EXPECT_LANES(ceil(a), std::ceil(a));
  EXPECT_LANES(round(a), std::nearbyint(a));
  EXPECT_TRUE(std::signbit(TypeParam(-0.0F)[1]));
}

TYPED_TEST(SimdFloat, ComparisonsTreatNanAsUnordered) {
  EXPECT_LANES(a < b, a < b);
  EXPECT_LANES(a <= b, a <= b);
  EXPECT_LANES(a > b, a > b);
  EXPECT_LANES(a >= b, a >= b);
  EXPECT_LANES(a == b, a == b);
  EXPECT_LANES(a != b, a != b);
  EXPECT_LANES(isnan(a), std::isnan(a));
  EXPECT_LANES(isinf(a), std::isinf(a));
  EXPECT_LANES(where(a > 1, a, b), a > 1 ? a : b);
}

TYPED_TEST(SimdFloat, ExtremesPropagateNan) {
  using T = typename TypeParam::Element;
  EXPECT_LANES(minimum(a, b), std::isunordered(a, b) ? kNaN : (a < b ? a : b));
  EXPECT_LANES(maximum(a, b), std::isunordered(a, b) ? kNaN : (a > b ? a : b));
  const auto lanes = iota<T, TypeParam::kSize>();
  EXPECT_EQ(reduce_max(lanes), TypeParam::kSize - 1);
  EXPECT_EQ(reduce_min(5 - lanes), 6 - TypeParam::kSize);
  EXPECT_EQ(2 * reduce_sum(lanes), TypeParam::kSize * (TypeParam::kSize - 1));
  for (int i = 0; i < TypeParam::kSize; ++i) {
    const auto spoiled = where(lanes == lanes[i], TypeParam(kNaN), lanes);
    EXPECT_TRUE(std::isnan(reduce_max(spoiled)));
    EXPECT_TRUE(std::isnan(reduce_min(spoiled)));
  }
}

TYPED_TEST(SimdFloat, DivisionMatchesNumPy) {
  EXPECT_LANES(floor_divide(a, b), divmod(a, b).first);
  EXPECT_LANES(remainder(a, b), divmod(a, b).second);
  EXPECT_EQ(floor_divide(TypeParam(1), TypeParam(0.1F))[0], 9);
  EXPECT_EQ(floor_divide(TypeParam(-1), TypeParam(kInf))[0], -1);
  EXPECT_EQ(remainder(TypeParam(-1), TypeParam(kInf))[0], kInf);
  EXPECT_EQ(remainder(TypeParam(5.5), TypeParam(-2))[0], -0.5);
}

TYPED_TEST(SimdFloat, RemainderIsExactNearMultiples) {
  using T = typename TypeParam::Element;
  std::mt19937_64 random;
  std::uniform_real_distribution<T> uniform(-1, 1);
  for (int i = 0; i < 100000; ++i) {
    const T b = std::ldexp(uniform(random), i % 300 - 150);
    const T a = b * std::round(std::ldexp(uniform(random), i % 59));
    ASSERT_PRED2(same, remainder(TypeParam(a), TypeParam(b))[0], divmod(a, b).second);
    ASSERT_PRED2(same, floor_divide(TypeParam(a), TypeParam(b))[0], divmod(a, b).first);
  }
}

}  // namespace
}  // namespace opsmith::simd
