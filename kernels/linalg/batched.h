// Products of batches of matrices on the CPU.
#pragma once

#include "common/vectors.h"
#include "linalg/gemm.h"
#include "linalg/products.h"

namespace opsmith::kernels {

template <typename T>
class CpuProducts : Products<T> {
 public:
  using Products<T>::Products;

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
  using Products<T>::a_, Products<T>::b_, Products<T>::kept_, Products<T>::summed_;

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
};

template <typename T>
void multiply_batches(const CpuContext& ctx, const Batch<const T>& a, const Batch<const T>& b,
                      const Batch<T>& c) {
  const Index size = c.tensor.size();
  if (size == 0) return;
  const CpuProducts<T> products(a, b, c);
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
