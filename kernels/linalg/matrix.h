// Matrices of any layout.
#pragma once

#include "opsmith/dtype.h"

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

}  // namespace opsmith::kernels
