// The matrix product that all ops share. gemm.cc instantiates it for the floating types.
#pragma once

#include "opsmith/context.h"

namespace opsmith::kernels {

// A view of a matrix. The strides are in elements, and may be zero or negative.
template <typename T>
struct Matrix {
  T* data;
  Index rows;
  Index cols;
  Index row_stride = cols;
  Index col_stride = 1;

  T* at(Index row, Index col) const { return data + row * row_stride + col * col_stride; }
  Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Matrix block(Index row, Index col, Index height, Index width) const {
    return {at(row, col), height, width, row_stride, col_stride};
  }
};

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
