// The matrix product that all ops share. gemm.cc instantiates it for the floating types.
#pragma once

#include "linalg/matrix.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

struct GemmOptions {
  // Adds the product to `c`, which is otherwise not read.
  bool accumulate = false;
  // False for a caller that has already spread its products over the threads.
  bool threaded = true;
};

// c = a b, where the elements of each row of `c` are adjacent. Every thread count gives the same
// bits.
template <typename T>
void gemm(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
          const Matrix<Acc<T>>& c, GemmOptions options = {});

// About what a product costs, in the units of parallel_for.
constexpr Index gemm_cost(Index rows, Index depth, Index cols) {
  return 200 + rows * depth * cols / 5 + (rows * depth + depth * cols) / 2 + rows * cols;
}

}  // namespace opsmith::kernels
