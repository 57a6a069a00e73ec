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
  using V = Vector<T>;
  static constexpr Index kStrip = 4096 / sizeof(A);

  // Whole vectors are read wherever they stop short of `end`, the end of the tensor.
  explicit Pairwise(const T* end) : end_(end) {}

  // Reduces `rows` adjacent rows of `count`, and calls store(first_row, results) for each vector.
  template <typename Store>
  OPSMITH_INLINE void rows(const T* x, Index rows, Index count, const Store& store) const {
    V partial[kN] = {};
    for (Index first = 0; first < rows; first += kN, x += kN * count) {
      const Index taken = least(kN, rows - first);
      if (count <= kN && end_ - x >= (kN - 1) * count + kN) {
        unroll<kN>([&](Index i) { partial[i] = head(simd::load<kN>(x + i * count), count); });
      } else if (count <= kLeaf) {
        for (Index i = 0; i < taken; ++i) partial[i] = short_row(x + i * count, count);
      } else {
        for (Index i = 0; i < taken; ++i) partial[i] = long_row(x + i * count, count);
      }
      // Combining the lanes of many rows at once takes a fraction of the shuffles.
      store(first, across_each(partial, [](V a, V b) { return Kind::combine(a, b); }));
    }
  }

  // Reduces `width` columns, at most kStrip, of `count` rows that lie `stride` apart, and calls
  // store(first_column, results) for each vector.
  template <typename Store>
  OPSMITH_INLINE void columns(const T* x, Index count, Index stride, Index width,
                              const Store& store) const {
    if (count <= kGroup) {
      for (Index i = 0; i < width; i += kN) store(i, column_group(x + i, count, stride));
      return;
    }
    alignas(V) A totals[kStrip];
    tall_columns(x, count, stride, width, totals);
    for (Index i = 0; i < width; i += kN) store(i, simd::load<kN>(totals + i));
  }

 private:
  static constexpr int kN = simd::kLanes<T>;
  // A leaf of the tree takes up to kRun groups in turn, each of kGroup vectors.
  static constexpr Index kGroup = 8;
  static constexpr Index kRun = 16;
  static constexpr Index kLeaf = kRun * kGroup * kN;

  static V identity() { return V(Kind::template identity<A>()); }

  template <int kCount>
  OPSMITH_INLINE static V tree(const T* x, Index stride) {
    if constexpr (kCount == 1) {
      return simd::load<kN>(x);
    } else {
      // Naming the first half keeps the loads in rising order, which prefetchers follow best.
      const V first = tree<kCount / 2>(x, stride);
      return Kind::combine(first, tree<kCount / 2>(x + kCount / 2 * stride, stride));
    }
  }

  OPSMITH_INLINE V load(const T* x) const {
    return end_ - x >= kN ? simd::load<kN>(x) : load_last(x);
  }

  [[gnu::noinline, gnu::cold]] V load_last(const T* x) const { return load_up_to(x, end_ - x); }

  OPSMITH_INLINE static V head(V values, Index count) {
    return simd::where(simd::iota<A, kN>() < static_cast<A>(count), values, identity());
  }

  OPSMITH_INLINE V short_row(const T* x, Index count) const {
    const Index whole = count & -kN;
    V total = whole == count ? identity() : head(load(x + whole), count - whole);
    Index i = 0;
    for (; i + kGroup * kN <= whole; i += kGroup * kN) {
      total = Kind::combine(total, tree<kGroup>(x + i, kN));
    }
    for (; i < whole; i += kN) total = Kind::combine(total, simd::load<kN>(x + i));
    return total;
  }

  [[gnu::noinline]] V long_row(const T* x, Index count) const {
    if (count <= kLeaf) return short_row(x, count);
    const Index half = round_up(count / 2, kLeaf);
    const V first = long_row(x, half);
    return Kind::combine(first, long_row(x + half, count - half));
  }

  OPSMITH_INLINE V column_group(const T* x, Index rows, Index stride) const {
    if (end_ - x < (rows - 1) * stride + kN) return last_column_group(x, rows, stride);
    return few_rows(x, rows, stride);
  }

  OPSMITH_INLINE static V few_rows(const T* x, Index rows, Index stride) {
    if (rows == kGroup) return tree<kGroup>(x, stride);
    V total = (rows & 4) != 0 ? tree<4>(x, stride) : identity();
    if ((rows & 2) != 0) total = Kind::combine(total, tree<2>(x + (rows & 4) * stride, stride));
    if ((rows & 1) != 0) total = Kind::combine(total, tree<1>(x + (rows & 6) * stride, stride));
    return total;
  }

  [[gnu::noinline, gnu::cold]] V last_column_group(const T* x, Index rows, Index stride) const {
    T padded[kGroup * kN];
    for (Index row = 0; row < rows; ++row) simd::store(padded + row * kN, load(x + row * stride));
    return few_rows(padded, rows, kN);
  }

  OPSMITH_INLINE void short_columns(const T* x, Index count, Index stride, Index width,
                                    A* out) const {
    const bool has_slack = end_ - x >= (count - 1) * stride + round_up(width, kN);
    const Index whole = has_slack ? count / kGroup * kGroup : 0;
    for (Index i = 0; i < width; i += kN) simd::store(out + i, identity());
    const auto add = [out](Index i, V group) {
      simd::store(out + i, Kind::combine(simd::load<kN>(out + i), group));
    };
    for (Index row = 0; row < whole; row += kGroup, x += kGroup * stride) {
      for (Index i = 0; i < width; i += kN) add(i, tree<kGroup>(x + i, stride));
    }
    for (Index row = whole; row < count; row += kGroup, x += kGroup * stride) {
      for (Index i = 0; i < width; i += kN)
        add(i, column_group(x + i, least(kGroup, count - row), stride));
    }
  }

  [[gnu::noinline, gnu::flatten]] void tall_columns(const T* x, Index count, Index stride,
                                                    Index width, A* out) const {
    if (count <= kRun * kGroup) return short_columns(x, count, stride, width, out);
    const Index half = round_up(count / 2, kRun * kGroup);
    alignas(V) A second[kStrip];
    tall_columns(x, half, stride, width, out);
    tall_columns(x + half * stride, count - half, stride, width, second);
    for (Index i = 0; i < width; i += kN) {
      simd::store(out + i, Kind::combine(simd::load<kN>(out + i), simd::load<kN>(second + i)));
    }
  }

  const T* end_;
};

}  // namespace opsmith::kernels
