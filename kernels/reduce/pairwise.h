// Reduces one row, or one strip of columns, in a tree, so that a sum's error grows with the
// logarithm of its length.
#pragma once

#include "common/vectors.h"

namespace opsmith::kernels {

// `Kind` is one of those in opsmith/reduction.h.
template <typename Kind, typename T>
class Pairwise {
 public:
  using A = Acc<T>;
  static constexpr Index kStrip = 4096 / sizeof(A);

  // Whole vectors are read wherever they stop short of `end`, the end of the tensor.
  explicit Pairwise(const T* end) : end_(end) {}

  OPSMITH_INLINE A row(const T* x, Index count) const {
    return Kind::across_lanes(count <= kRun * kGroup * kN ? short_row(x, count)
                                                          : long_row(x, count));
  }

  // Reduces `count` rows that lie `stride` apart. `out` has room for kStrip values.
  OPSMITH_INLINE void columns(const T* x, Index count, Index stride, Index width, A* out) const {
    if (count > kRun * kGroup) return tall_columns(x, count, stride, width, out);
    Index row = 0;
    do {
      const Index rows = least(kGroup, count - row);
      for (Index i = 0; i < width; i += kN) {
        const V group = column_group(x + row * stride + i, rows, stride);
        simd::store(out + i, row == 0 ? group : Kind::combine(simd::load<kN>(out + i), group));
      }
    } while ((row += kGroup) < count);
  }

 private:
  using V = Vector<T>;
  static constexpr int kN = simd::kLanes<T>;
  // A leaf of the tree takes up to kRun groups in turn, each of kGroup vectors.
  static constexpr Index kGroup = 8;
  static constexpr Index kRun = 8;

  static V identity() { return V(Kind::template identity<A>()); }

  template <int kCount>
  OPSMITH_INLINE static V tree(const T* x, Index stride) {
    if constexpr (kCount == 1) {
      return simd::load<kN>(x);
    } else {
      return Kind::combine(tree<kCount / 2>(x, stride),
                           tree<kCount / 2>(x + kCount / 2 * stride, stride));
    }
  }

  OPSMITH_INLINE V load(const T* x) const {
    return end_ - x >= kN ? simd::load<kN>(x) : load_last(x);
  }

  [[gnu::noinline, gnu::cold]] V load_last(const T* x) const { return load_up_to(x, end_ - x); }

  OPSMITH_INLINE V short_row(const T* x, Index count) const {
    const Index whole = count / kN * kN;
    V total = identity();
    if (whole != count) {
      const auto inside = simd::iota<A, kN>() < static_cast<A>(count - whole);
      total = simd::where(inside, load(x + whole), total);
    }
    Index i = 0;
    for (; i + kGroup * kN <= whole; i += kGroup * kN) {
      total = Kind::combine(total, tree<kGroup>(x + i, kN));
    }
    for (; i < whole; i += kN) total = Kind::combine(total, simd::load<kN>(x + i));
    return total;
  }

  [[gnu::noinline]] V long_row(const T* x, Index count) const {
    if (count <= kRun * kGroup * kN) return short_row(x, count);
    const Index half = round_up(count / 2, kRun * kGroup * kN);
    const V first = long_row(x, half);
    return Kind::combine(first, long_row(x + half, count - half));
  }

  OPSMITH_INLINE V column_group(const T* x, Index rows, Index stride) const {
    if (rows == kGroup && end_ - x >= (kGroup - 1) * stride + kN) return tree<kGroup>(x, stride);
    V total = identity();
    for (Index row = 0; row < rows; ++row) total = Kind::combine(total, load(x + row * stride));
    return total;
  }

  [[gnu::noinline]] void tall_columns(const T* x, Index count, Index stride, Index width,
                                      A* out) const {
    const Index half = round_up(count / 2, kRun * kGroup);
    alignas(V) A second[kStrip];
    columns(x, half, stride, width, out);
    columns(x + half * stride, count - half, stride, width, second);
    for (Index i = 0; i < width; i += kN) {
      simd::store(out + i, Kind::combine(simd::load<kN>(out + i), simd::load<kN>(second + i)));
    }
  }

  const T* end_;
};

}  // namespace opsmith::kernels
