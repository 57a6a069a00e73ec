// Adds up rows that lie anywhere, in a tree, so that the error grows with the logarithm of their
// number.
#pragma once

#include "common/vectors.h"

namespace opsmith::kernels {
namespace detail {

inline constexpr Index kLeafRows = 32;

// `kVectors` vectors of columns, of which the last may be cut short by the end of the row.
template <int kVectors, typename T>
struct Strip {
  static constexpr Index kN = simd::kLanes<T>;
  static constexpr Index kLast = (kVectors - 1) * kN;

  template <typename RowAt>
  OPSMITH_INLINE static Strip leaf(const RowAt& row_at, Index begin, Index end, Index column,
                                   Index width) {
    Strip strip;
    unroll<kVectors>([&](Index v) { strip.totals[v] = Vector<T>(Acc<T>{0}); });
    for (Index i = begin; i < end; ++i) {
      const T* row = row_at(i);
      if (row == nullptr) continue;
      row += column;
      unroll<kVectors>([&](Index v) {
        strip.totals[v] =
            strip.totals[v] + (v * kN < kLast ? simd::load<kN>(row + v * kN)
                                              : load_up_to(row + kLast, width - kLast));
      });
    }
    return strip;
  }

  template <typename RowAt>
  [[gnu::noinline]] static Strip tree(const RowAt& row_at, Index begin, Index end, Index column,
                                      Index width) {
    if (end - begin <= kLeafRows) return leaf(row_at, begin, end, column, width);
    const Index middle = begin + round_up((end - begin) / 2, kLeafRows);
    Strip strip = tree(row_at, begin, middle, column, width);
    const Strip second = tree(row_at, middle, end, column, width);
    unroll<kVectors>([&](Index v) { strip.totals[v] = strip.totals[v] + second.totals[v]; });
    return strip;
  }

  Vector<T> totals[kVectors];
};

}  // namespace detail

// Sets `out` to the sum of row_at(i) for each i in [begin, end). A null row counts as zeros.
template <typename T, typename RowAt>
OPSMITH_INLINE void sum_rows(T* out, Index width, Index begin, Index end, const RowAt& row_at) {
  constexpr Index kN = simd::kLanes<T>;
  Index column = 0;
  const auto in_strips_of = [&]<int kVectors>() {
    using Strip = detail::Strip<kVectors, T>;
    for (; width - column > Strip::kLast; column += kVectors * kN) {
      const Index left = width - column;
      const Strip strip = end - begin <= detail::kLeafRows
                              ? Strip::leaf(row_at, begin, end, column, left)
                              : Strip::tree(row_at, begin, end, column, left);
      unroll<kVectors>(
          [&](Index v) { store_up_to(out + column + v * kN, strip.totals[v], left - v * kN); });
    }
  };
  in_strips_of.template operator()<4>();
  in_strips_of.template operator()<1>();
}

}  // namespace opsmith::kernels
