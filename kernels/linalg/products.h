// What products of batches of matrices there are to do, with broadcasting, on any device.
#pragma once

#include "linalg/matrix.h"
#include "opsmith/args.h"
#include "opsmith/integers.h"

namespace opsmith::kernels {

// A tensor seen as matrices under its first `rank` axes.
template <typename T>
struct Batch {
  View<T> tensor;
  Index rank;
  Matrix<T> matrix;

  // Axes count back from the matrix, since that is how broadcasting aligns them.
  Index dim(Index back) const { return back < rank ? tensor.dim(rank - 1 - back) : 1; }
  Index stride(Index back) const { return dim(back) == 1 ? 0 : tensor.stride(rank - 1 - back); }
  Batch transposed() const { return {tensor, rank, matrix.transposed()}; }
};

// A matrix whose tensor has no axis for its rows, or for its columns, has one of them.
template <typename T>
Batch<T> as_batch(View<T> tensor, bool has_rows, bool has_cols) {
  const Index rank = tensor.rank() - has_rows - has_cols;
  return {tensor,
          rank,
          {tensor.data(), has_rows ? tensor.dim(rank) : 1, has_cols ? tensor.dim(-1) : 1,
           has_rows ? tensor.stride(rank) : 1, has_cols ? tensor.stride(-1) : 1}};
}

// A batch axis, with its stride in each of the three tensors.
struct BatchAxis {
  Index size, a, b, c;
};

class BatchAxes {
 public:
  void add(const BatchAxis& axis) {
    size_ *= axis.size;
    if (count_ != 0) {
      BatchAxis& last = axes_[count_ - 1];
      const bool follows = axis.a == last.a * last.size && axis.b == last.b * last.size &&
                           axis.c == last.c * last.size;
      if (follows) return void(last.size *= axis.size);
    }
    axes_[count_++] = axis;
  }

  // The innermost first.
  Span<BatchAxis> axes() const { return {axes_, count_}; }
  Index size() const { return size_; }

  // The offsets of the product at `index`.
  BatchAxis at(Index index) const {
    BatchAxis offsets{};
    for (int i = 0; i < count_; ++i) {
      const BatchAxis& axis = axes_[i];
      const Index outer = i + 1 == count_ ? 0 : index / axis.size;
      const Index step = index - outer * axis.size;
      offsets = {1, offsets.a + step * axis.a, offsets.b + step * axis.b,
                 offsets.c + step * axis.c};
      index = outer;
    }
    return offsets;
  }

 private:
  BatchAxis axes_[OPSMITH_MAX_RANK];
  int count_ = 0;
  Index size_ = 1;
};

// The products that make a dense `c` from `a` and `b`, summed over the batch axes that `c` lacks.
template <typename T>
class Products {
 public:
  Products(const Batch<const T>& a, const Batch<const T>& b, const Batch<T>& c)
      : a_(a.matrix), b_(b.matrix) {
    for (Index back = 0; back < most(a.rank, b.rank); ++back) {
      const Index size = a.dim(back) == 1 ? b.dim(back) : a.dim(back);
      const BatchAxis axis{size, a.stride(back), b.stride(back), c.stride(back)};
      if (size == 1) continue;
      if (c.dim(back) == 1) {
        if (!fold_into_depth(axis)) summed_.add(axis);
      } else if (!fold_into_rows(axis)) {
        kept_.add(axis);
      }
    }
    if (summed_.size() == 0) a_.cols = b_.rows = 0, summed_ = {};
  }

 private:
  bool fold_into_rows(const BatchAxis& axis) {
    const Index stride = a_.rows == 1 ? axis.a : a_.row_stride;
    if (axis.b != 0 || axis.a != a_.rows * stride || axis.c != a_.rows * b_.cols) return false;
    a_.rows *= axis.size;
    a_.row_stride = stride;
    return true;
  }

  bool fold_into_depth(const BatchAxis& axis) {
    const Index depth = a_.cols;
    const Index a_stride = depth == 1 ? axis.a : a_.col_stride;
    const Index b_stride = depth == 1 ? axis.b : b_.row_stride;
    if (axis.a != depth * a_stride || axis.b != depth * b_stride) return false;
    a_.cols = b_.rows = depth * axis.size;
    a_.col_stride = a_stride;
    b_.row_stride = b_stride;
    return true;
  }

 protected:
  Matrix<const T> a_;
  Matrix<const T> b_;
  BatchAxes kept_;
  BatchAxes summed_;
};

}  // namespace opsmith::kernels
