// What the tests of the vector functions share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "opsmith/simd.h"

namespace opsmith::simd {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Every type, at every number of lanes that kLanes can give it.
template <typename T, typename Widest = T>
using Beside = Vec<T, kLanes<Widest>>;

using FloatVecs = testing::Types<Beside<float>, Beside<float, double>, Beside<double>>;
using IntegerVecs =
    testing::Types<Beside<std::uint8_t>, Beside<std::uint8_t, float>, Beside<std::uint8_t, double>,
                   Beside<std::int8_t>, Beside<std::int8_t, float>, Beside<std::int8_t, double>,
                   Beside<std::int32_t>, Beside<std::int32_t, double>, Beside<std::int64_t>>;
using MaskVecs = testing::Types<Beside<bool>, Beside<bool, float>, Beside<bool, double>>;

// Equality that tells the zeros apart, and takes all NaNs as one.
inline bool same(long double a, long double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// The values at which arithmetic on T has its special cases, and some ordinary ones.
template <typename T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, 3, 7, 100, Limits::max()};
  if constexpr (kIsFloat<T>) {
    values.insert(values.end(),
                  {Limits::denorm_min(), Limits::min(), Limits::infinity(), Limits::quiet_NaN(),
                   1 / Limits::epsilon() + 1, 1 / Limits::epsilon() - T{0.5},
                   1 - Limits::epsilon() / 2, 0.1F, 0.5F, 1.5F, 2.5F, 1e20F});
  }
  for (const T value : std::vector<T>(values)) values.push_back(static_cast<T>(-value));
  values.push_back(Limits::lowest());
  return values;
}

// Compares `vector` with `scalar` on every pair of edge values, mixed across the lanes.
template <typename V, typename Vector, typename Scalar>
void expect_on_edge_pairs(const char* name, Vector vector, Scalar scalar) {
  const auto values = edge_values<typename V::Element>();
  const std::size_t count = values.size();
  for (std::size_t first = 0; first < count * count; first += V::kSize) {
    V a{};
    V b{};
    for (int i = 0; i < V::kSize; ++i) {
      a.raw[i] = values[(first + i) % count];
      b.raw[i] = values[(first + i) / count % count];
    }
    const auto result = vector(a, b);
    for (int i = 0; i < V::kSize; ++i) {
      const auto expected = static_cast<decltype(result[i])>(scalar(a[i], b[i]));
      if (same(result[i], expected)) continue;
      FAIL() << name << "(" << +a[i] << ", " << +b[i] << ") is " << +result[i] << ", not "
             << +expected;
    }
  }
}

}  // namespace opsmith::simd

// Both expressions are in terms of `a` and `b`: vectors in the first, and scalars in the second.
#define EXPECT_LANES(vector, scalar)                                             \
  expect_on_edge_pairs<TypeParam>(                                               \
      #vector, [](TypeParam a, [[maybe_unused]] TypeParam b) { return vector; }, \
      []([[maybe_unused]] auto a, [[maybe_unused]] auto b) { return scalar; })
