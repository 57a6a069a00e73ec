#include <algorithm>
#include <array>
#include <random>

#include "simd_testing.h"

namespace opsmith::simd {
namespace {

// Holds every value of every type.
using Exact = long double;

Exact round_to_format(Exact x, int digits, int min_exponent, Exact largest) {
  if (!std::isfinite(x) || x == 0) return x;
  const int unit = std::max(std::ilogb(x), min_exponent) - (digits - 1);
  const Exact rounded = std::ldexp(std::nearbyint(std::ldexp(x, -unit)), unit);
  return std::abs(rounded) > largest ? std::copysign(HUGE_VALL, x) : rounded;
}

template <typename S>
Exact expected_cast(Exact x, bool from_float) {
  using Limits = std::numeric_limits<S>;
  if constexpr (std::is_same_v<S, Half>) {
    return round_to_format(x, 11, -14, 65504);
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return round_to_format(x, 8, -126, 0x1.fep127L);
  } else if constexpr (kIsOneOf<S, bool, float, double>) {
    return static_cast<S>(x);
  } else {
    if (std::isnan(x)) return 0;
    if (from_float) x = std::clamp<Exact>(x, Limits::lowest(), Limits::max());
    return static_cast<S>(static_cast<std::int64_t>(x));
  }
}

// Numbers at and beside the ties of both half types, the limits of the integers, and random ones.
const std::vector<Exact>& hard_numbers() {
  static const std::vector<Exact> numbers = [] {
    std::vector<Exact> all = {0, -0.0L, HUGE_VALL, -HUGE_VALL, std::nanl(""), 1e300L, 1e-300L};
    std::mt19937_64 random;
    for (int exponent = -152; exponent <= 129; ++exponent) {
      const Exact any = 1 + std::ldexp(static_cast<Exact>(random()), -64);
      for (const Exact tie :
           {1.L, 1.5L, 0x1.01p0L, 0x1.03p0L, 0x1.ffp0L, 0x1.002p0L, 0x1.006p0L, 0x1.ffep0L, any}) {
        for (const Exact nudge : {0.L, 0x1p-23L, 0x1p-30L, 0x1p-52L, 0x1p-62L}) {
          for (const Exact x : {tie + nudge, tie - nudge, nudge - tie, -tie - nudge}) {
            all.push_back(std::ldexp(x, exponent));
          }
        }
      }
    }
    all.resize(all.size() / kVectorBytes * kVectorBytes + kVectorBytes);
    return all;
  }();
  return numbers;
}

template <typename S, typename U, int N>
void expect_conversion() {
  if constexpr (N <= kLanes<S, U>) {
    const std::vector<Exact>& numbers = hard_numbers();
    for (std::size_t first = 0; first < numbers.size(); first += N) {
      std::array<U, N> from{};
      for (int i = 0; i < N; ++i) {
        from[i] = static_cast<U>(expected_cast<U>(numbers[first + i], /*from_float=*/true));
      }
      std::array<S, N> stored{};
      store(stored.data(), load<N>(from.data()));
      const auto held = cast<S>(load<N>(from.data()));
      for (int i = 0; i < N; ++i) {
        const Exact expected = expected_cast<S>(from[i], kIsFloat<U>);
        if (same(held[i], expected) && same(Acc<S>{stored[i]}, expected)) continue;
        FAIL() << +from[i] << " of dtype " << static_cast<int>(kDType<U>) << " casts to "
               << +held[i] << " and stores as " << +stored[i] << ", not " << expected;
      }
    }
  }
}

template <typename S, typename... Us>
void expect_conversions_from() {
  (expect_conversion<S, Us, kLanes<bool>>(), ...);
  (expect_conversion<S, Us, kLanes<float>>(), ...);
  (expect_conversion<S, Us, kLanes<double>>(), ...);
}

template <typename S>
class SimdStorage : public testing::Test {};
using StorageTypes = testing::Types<bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t,
                                    Half, BFloat16, float, double>;
TYPED_TEST_SUITE(SimdStorage, StorageTypes);

TYPED_TEST(SimdStorage, ConvertsFromEveryType) {
  expect_conversions_from<TypeParam, bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t,
                          float, double>();
}

TYPED_TEST(SimdStorage, PartialVectorsStopAtTheirCount) {
  using T = Acc<TypeParam>;
  constexpr int kSize = kLanes<TypeParam>;
  for (int count = 0; count <= kSize; ++count) {
    std::array<TypeParam, kSize> memory{};
    store(memory.data(), Vec<T, kSize>(1), count);
    const auto ones = load<kSize>(memory.data(), count, T{0});
    for (int i = 0; i < kSize; ++i) {
      EXPECT_EQ(T{memory[i]}, i < count);
      EXPECT_EQ(ones[i], i < count);
    }
    // An allocation of just this size lets a sanitizer see a read past its end.
    const std::vector<char> zeros(count * sizeof(TypeParam));
    const auto filled = load<kSize>(reinterpret_cast<const TypeParam*>(zeros.data()), count, T{1});
    for (int i = 0; i < kSize; ++i) EXPECT_EQ(filled[i], i >= count);
  }
}

template <typename S, int N>
void expect_every_pattern_loads() {
  for (int first = 0; first < 1 << 16; first += N) {
    std::array<S, N> memory{};
    for (int i = 0; i < N; ++i) memory[i].bits = static_cast<std::uint16_t>(first + i);
    const auto loaded = load<N>(memory.data());
    std::array<S, N> stored{};
    store(stored.data(), loaded);
    for (int i = 0; i < N; ++i) {
      ASSERT_PRED2(same, loaded[i], float{memory[i]});
      ASSERT_PRED2(same, float{stored[i]}, float{memory[i]});
    }
  }
}

TEST(SimdLoad, WidensEveryHalfExactly) {
  expect_every_pattern_loads<Half, kLanes<float>>();
  expect_every_pattern_loads<Half, kLanes<double>>();
  expect_every_pattern_loads<BFloat16, kLanes<float>>();
  expect_every_pattern_loads<BFloat16, kLanes<double>>();
}

TEST(SimdLoad, TakesAnyNonZeroByteAsTrue) {
  std::array<std::uint8_t, kVectorBytes> bytes{};
  for (int value = 1; value < 256; ++value) {
    bytes.fill(static_cast<std::uint8_t>(value));
    const auto* flags = reinterpret_cast<const bool*>(bytes.data());
    EXPECT_EQ(reduce_sum(cast<std::uint8_t>(load<kLanes<bool>>(flags))), kLanes<bool>);
    EXPECT_EQ(reduce_sum(cast<float>(load<kLanes<float>>(flags))), kLanes<float>);
    EXPECT_EQ(reduce_sum(cast<double>(load<kLanes<double>>(flags))), kLanes<double>);
  }
}

TEST(SimdLoad, NeedsNoAlignment) {
  constexpr int kSize = kLanes<double>;
  alignas(kVectorBytes) std::array<char, kVectorBytes + 1> bytes{};
  auto* odd = reinterpret_cast<double*>(&bytes[1]);
  store(odd, iota<double, kSize>());
  EXPECT_TRUE(all(load<kSize>(odd) == iota<double, kSize>()));
}

}  // namespace
}  // namespace opsmith::simd
