// Products of batches of matrices, with broadcasting.
#pragma once

#include "common/vectors.h"
#include "linalg/gemm.h"
#include "opsmith/args.h"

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
    axes_[count_++] = axis;
    size_ *= axis.size;
  }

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

  void run(const CpuContext& ctx, Acc<T>* c) const {
    const Index count = kept_.size();
    const Index cost = summed_.size() * gemm_cost(a_.rows, a_.cols, b_.cols);
    // Whole products are shared out, except large ones that would leave some threads idle.
    constexpr Index kLargeCost = Index{1} << 18;
    const bool is_uneven = count % ctx.threads() != 0 && count < Index{8} * ctx.threads();
    if (count == 1 || (is_uneven && cost >= kLargeCost)) {
      return run_range(ctx, c, 0, count, /*threaded=*/true);
    }
    ctx.parallel_for(count, cost, [&](Index begin, Index end) {
      run_range(ctx, c, begin, end, /*threaded=*/false);
    });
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

  void run_range(const CpuContext& ctx, Acc<T>* c, Index begin, Index end, bool threaded) const {
    Matrix<const T> a = a_;
    Matrix<const T> b = b_;
    for (Index i = begin; i < end; ++i) {
      const BatchAxis result = kept_.at(i);
      for (Index j = 0; j < summed_.size(); ++j) {
        const BatchAxis term = summed_.at(j);
        a.data = a_.data + result.a + term.a;
        b.data = b_.data + result.b + term.b;
        gemm(ctx, a, b, {c + result.c, a.rows, b.cols},
             {.accumulate = j > 0, .threaded = threaded});
      }
    }
  }

  Matrix<const T> a_;
  Matrix<const T> b_;
  BatchAxes kept_;
  BatchAxes summed_;
};

template <typename T>
void multiply_batches(const CpuContext& ctx, const Batch<const T>& a, const Batch<const T>& b,
                      const Batch<T>& c) {
  const Index size = c.tensor.size();
  if (size == 0) return;
  const Products<T> products(a, b, c);
  if constexpr (kIsHalf<T>) {
    const Scratch<float> wide(ctx, size);
    products.run(ctx, wide.data());
    ctx.parallel_for(size, /*cost=*/1, [&](Index begin, Index end) {
      convert(c.matrix.data + begin, wide.data() + begin, end - begin);
    });
  } else {
    products.run(ctx, c.matrix.data);
  }
}

}  // namespace opsmith::kernels
