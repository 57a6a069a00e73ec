// Overlap and copies, against brute force on small random views.
#include "core/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "core/device_context.h"
#include "core/fault.h"

namespace opsmith {
namespace {

constexpr int kTrials = 20'000;

struct Strided {
  Index start;
  std::vector<Index> shape;
  std::vector<Index> strides;

  // Of each element, in order.
  std::vector<Index> offsets() const {
    std::vector<Index> all{start};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::vector<Index> longer;
      for (const Index offset : all) {
        for (Index i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * strides[axis]);
      }
      all = std::move(longer);
    }
    return all;
  }

  template <typename T>
  OpsmithTensor over(T* memory) const {
    return {memory + start,
            shape.data(),
            is_dense(shape, strides.data()) ? nullptr : strides.data(),
            count_elements(shape),
            static_cast<int>(shape.size()),
            static_cast<int>(kDType<T>)};
  }
};

class Layout : public ::testing::Test {
 protected:
  Layout() { std::iota(memory.begin(), memory.end(), 0); }

  Strided random_view() {
    Strided view{between(490, 510), {}, {}};
    for (Index rank = between(0, 3); rank > 0; --rank) {
      view.shape.push_back(between(0, 30) == 0 ? 0 : between(1, 5));
      view.strides.push_back(between(-12, 12));
    }
    return view;
  }

  void expect_copied(const Strided& view) {
    std::vector<std::int32_t> copy(count_elements(view.shape) + 1, -1);
    OpsmithTensor target = view.over(memory.data());
    target.data = copy.data();
    target.strides = nullptr;
    FaultLog faults;
    copy_elements(DeviceContext().raw(&faults), view.over(memory.data()), target);
    std::vector<Index> expected = view.offsets();
    expected.push_back(-1);
    EXPECT_EQ(std::vector<Index>(copy.begin(), copy.end()), expected);
  }

  std::vector<std::int32_t> memory = std::vector<std::int32_t>(4096);

 private:
  Index between(Index least, Index most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  std::mt19937 random_;
};

TEST_F(Layout, MissesNoOverlap) {
  auto* bytes = reinterpret_cast<std::int8_t*>(memory.data());
  for (int trial = 0; trial < kTrials; ++trial) {
    const Strided a = random_view();
    Strided b = random_view();
    // Every other time, the items of `b` are a quarter of the size.
    const Index ratio = trial % 2 == 0 ? 1 : 4;
    b.start *= ratio;
    const std::vector<Index> taken = a.offsets();
    bool shared = false;
    for (const Index offset : b.offsets()) {
      shared = shared || std::find(taken.begin(), taken.end(), offset / ratio) != taken.end();
    }
    const OpsmithTensor first = a.over(memory.data());
    const OpsmithTensor second = ratio == 1 ? b.over(memory.data()) : b.over(bytes);
    ASSERT_TRUE(!shared || (may_overlap(first, second) && may_overlap(second, first))) << trial;
  }
}

TEST_F(Layout, MissesNoElementsThatShareMemory) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Strided view = random_view();
    const std::vector<Index> offsets = view.offsets();
    const bool shared = std::set(offsets.begin(), offsets.end()).size() != offsets.size();
    ASSERT_TRUE(!shared || may_overlap_itself(view.over(memory.data()))) << trial;
  }
}

TEST_F(Layout, SeesThatCommonViewsAreApart) {
  const auto apart = [&](const Strided& a, const Strided& b) {
    return !may_overlap(a.over(memory.data()), b.over(memory.data())) &&
           !may_overlap_itself(a.over(memory.data()));
  };
  EXPECT_TRUE(apart({0, {4}, {1}}, {4, {4}, {1}})) << "neighbours";
  EXPECT_TRUE(apart({0, {4}, {2}}, {1, {4}, {2}})) << "even and odd";
  EXPECT_TRUE(apart({0, {5, 2}, {4, 1}}, {2, {5, 2}, {4, 1}})) << "columns";
  EXPECT_TRUE(apart({17, {2, 5}, {-1, -4}}, {2, {5, 2}, {4, 1}})) << "reversed and transposed";
  EXPECT_TRUE(apart({2, {0, 3}, {0, 0}}, {0, {4}, {1}})) << "empty";
}

TEST_F(Layout, CopiesAnyView) {
  for (int trial = 0; trial < kTrials / 10 && !HasFailure(); ++trial) expect_copied(random_view());
}

TEST_F(Layout, CopiesAViewOfTheHighestRank) {
  Strided view{2048, std::vector<Index>(OPSMITH_MAX_RANK, 2), {}};
  for (Index axis = 0; axis < OPSMITH_MAX_RANK; ++axis) view.strides.push_back(7 * axis - 49);
  expect_copied(view);
}

TEST(CountElements, TellsUnknownFromImpossible) {
  constexpr Index kHuge = Index{1} << 40;
  EXPECT_EQ(count_elements({}), 1);
  EXPECT_EQ(count_elements({3, 0, 2}), 0);
  EXPECT_EQ(count_elements({3, OPSMITH_UNKNOWN}), OPSMITH_UNKNOWN);
  EXPECT_EQ(count_elements({3, -1}), -1);
  EXPECT_EQ(count_elements({kHuge, 0, kHuge}), -1);
}

}  // namespace
}  // namespace opsmith
