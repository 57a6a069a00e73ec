#include "simd_reference.h"
#include "simd_testing.h"

namespace opsmith::simd {
namespace {

template <typename T>
auto pattern(T value) {
  return __builtin_bit_cast(detail::Int<sizeof(T)>, value);
}

template <typename T>
std::vector<T> arguments() {
  std::mt19937_64 random;
  std::vector<T> values = edge_values<T>();
  while (values.size() < 1U << 16) values.push_back(reference::argument<T>(random));
  return values;
}

template <typename V>
class SimdMath : public testing::Test {};
TYPED_TEST_SUITE(SimdMath, FloatVecs);

TYPED_TEST(SimdMath, IsAccurateInRangeAndIndependentOfNeighbours) {
  using T = typename TypeParam::Element;
  constexpr int kSize = TypeParam::kSize;
  const std::vector<T> values = arguments<T>();
  for (const auto& function : reference::functions<T, kSize>()) {
    for (std::size_t first = 0; first < values.size(); first += kSize) {
      const TypeParam x = load<kSize>(&values[first]);
      const TypeParam y = function.vector(x);
      for (int i = 0; i < kSize; ++i) {
        ASSERT_LE(function.error(x[i], y[i]), reference::kMaxUlp) << function.name << " " << x[i];
        ASSERT_EQ(pattern(y[i]), pattern(function.vector(TypeParam(x[i]))[0]))
            << function.name << " " << x[i];
      }
    }
  }
}

TYPED_TEST(SimdMath, IsExactAtTheObviousPoints) {
  struct Point {
    TypeParam (*function)(TypeParam);
    double x;
    double y;
  };
  const std::vector<Point> points = {{exp, 0, 1},         {exp, -kInf, 0},
                                     {exp, kInf, kInf},   {expm1, -0.0, -0.0},
                                     {expm1, -kInf, -1},  {log, 1, 0},
                                     {log, -0.0, -kInf},  {log, -1, kNaN},
                                     {log1p, -0.0, -0.0}, {log1p, -1, -kInf},
                                     {sin, -0.0, -0.0},   {sin, std::acos(0.0), 1},
                                     {cos, 0, 1},         {cos, std::acos(-1.0), -1},
                                     {tanh, -0.0, -0.0},  {tanh, kInf, 1},
                                     {tanh, -25, -1},     {erf, -0.0, -0.0},
                                     {erf, kInf, 1},      {erf, -6, -1},
                                     {erfc, 0, 1},        {erfc, kInf, 0},
                                     {erfc, -kInf, 2},    {sigmoid, 0, 0.5},
                                     {sigmoid, 1000, 1},  {sigmoid, -1000, 0},
                                     {sqrt, kInf, kInf},  {sqrt, 9, 3},
                                     {rsqrt, 4, 0.5},     {rsqrt, 0, kInf},
                                     {rsqrt, kInf, 0}};
  for (const Point& point : points) {
    const TypeParam x(static_cast<typename TypeParam::Element>(point.x));
    EXPECT_PRED2(same, point.function(x)[0], point.y) << "point " << &point - points.data();
  }
}

TYPED_TEST(SimdMath, PowerIsAccurateAndIndependentOfNeighbours) {
  using T = typename TypeParam::Element;
  using Wide = reference::Wide<T>;
  std::mt19937_64 random;
  std::vector<T> bases = arguments<T>();
  std::vector<T> exponents;
  exponents.reserve(bases.size());
  for (const T base : bases) exponents.push_back(reference::exponent_for(base, random));
  for (const T base : edge_values<T>()) {
    for (const T exponent : edge_values<T>()) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  for (std::size_t first = 0; first + TypeParam::kSize <= bases.size(); ++first) {
    const TypeParam a = load<TypeParam::kSize>(&bases[first]);
    const TypeParam b = load<TypeParam::kSize>(&exponents[first]);
    const int i = static_cast<int>(first % TypeParam::kSize);
    const T alone = power(TypeParam(a[0]), TypeParam(b[0]))[0];
    ASSERT_LE(reference::ulp_error(alone, std::pow(Wide{a[0]}, Wide{b[0]})), 1)
        << a[0] << " ** " << b[0];
    ASSERT_EQ(pattern(power(a, b)[i]), pattern(power(TypeParam(a[i]), TypeParam(b[i]))[0]));
  }
}

TYPED_TEST(SimdMath, PowerIsExactWhereItCanBe) {
  using T = typename TypeParam::Element;
  for (int whole = -40; whole <= 40; ++whole) {
    const auto base = static_cast<T>(whole);
    T expected = 1;
    for (int n = 0; n < 20 && std::abs(expected) < 0x1p24F; ++n, expected *= base) {
      EXPECT_EQ(power(TypeParam(base), TypeParam(static_cast<T>(n)))[0], expected);
    }
    EXPECT_EQ(power(TypeParam(base * base), TypeParam(0.5))[0], std::abs(base));
    EXPECT_EQ(power(TypeParam(2), TypeParam(3 * base))[0], std::ldexp(T{1}, 3 * whole));
  }
}

}  // namespace
}  // namespace opsmith::simd
