// Copies blocks of the operands into the order and type in which the product's loops read them.
#pragma once

#include "linalg/gemm_tile.h"

namespace opsmith::kernels {

// Squares this wide can be transposed by shuffles that are cheap at every CPU level.
template <typename T>
inline constexpr int kSquare = 16 / sizeof(Acc<T>);

template <typename T>
OPSMITH_INLINE void transpose_square(const T* from, Index from_stride, Acc<T>* to,
                                     Index to_stride) {
  constexpr int kN = kSquare<T>;
  simd::Vec<Acc<T>, kN> lines[kN];
  unroll<kN>([&](Index i) { lines[i] = simd::load<kN>(from + i * from_stride); });
  unroll<kN / 2>([&](Index /*round*/) {
    simd::Vec<Acc<T>, kN> zipped[kN];
    unroll<kN / 2>([&](Index i) {
      zipped[2 * i] = zip<0>(lines[i], lines[i + kN / 2]);
      zipped[2 * i + 1] = zip<1>(lines[i], lines[i + kN / 2]);
    });
    unroll<kN>([&](Index i) { lines[i] = zipped[i]; });
  });
  unroll<kN>([&](Index i) { simd::store(to + i * to_stride, lines[i]); });
}

template <typename T>
void copy_elements(const Matrix<const T> from, Acc<T>* to, Index stride) {
  for (Index col = 0; col < from.cols; ++col) {
    for (Index row = 0; row < from.rows; ++row) to[row * stride + col] = *from.at(row, col);
  }
}

template <typename T>
[[gnu::noinline, gnu::flatten]] void copy_columns(const Matrix<const T> from, Acc<T>* to,
                                                  Index stride) {
  constexpr int kN = kSquare<T>;
  const Index rows = from.rows / kN * kN;
  const Index cols = from.cols / kN * kN;
  for (Index col = 0; col < cols; col += kN) {
    const T* column = from.at(0, col);
    for (Index row = 0; row < rows; row += kN) {
      transpose_square(column + row, from.col_stride, to + row * stride + col, stride);
    }
  }
  copy_elements(from.block(0, cols, rows, from.cols - cols), to + cols, stride);
  copy_elements(from.block(rows, 0, from.rows - rows, from.cols), to + rows * stride, stride);
}

template <typename T>
OPSMITH_INLINE void copy_vectors(const Matrix<const T>& from, Index cols, Acc<T>* to,
                                 Index stride) {
  const T* line = from.data;
  for (Index row = 0; row < from.rows; ++row, line += from.row_stride, to += stride) {
#pragma GCC unroll 4
    for (Index col = 0; col < cols; col += simd::kLanes<T>) {
      simd::store(to + col, simd::load<simd::kLanes<T>>(line + col));
    }
  }
}

// Copies `from` into rows that lie `stride` apart, each padded with zeros to whole vectors.
template <typename T>
OPSMITH_INLINE void copy_rows(const Matrix<const T> from, Acc<T>* to, Index stride) {
  constexpr int kN = simd::kLanes<T>;
  if (from.col_stride == 1) {
    const Index whole = from.cols / kN * kN;
    if (whole == kTileCols<T>) {
      copy_vectors(from, kTileCols<T>, to, stride);
    } else {
      copy_vectors(from, whole, to, stride);
    }
    for (Index row = 0; row < from.rows && whole < from.cols; ++row) {
      simd::store(to + row * stride + whole, load_first(from.at(row, whole), from.cols - whole));
    }
    return;
  }
  for (Index row = 0; row < from.rows && from.cols % kN != 0; ++row) {
    simd::store(to + row * stride + from.cols / kN * kN, Vector<T>(0));
  }
  from.row_stride == 1 ? copy_columns(from, to, stride) : copy_elements(from, to, stride);
}

// Cuts `from` into panels `width` wide, and copies each in turn with its rows `stride` apart.
template <typename T>
[[gnu::noinline]] void pack(const Matrix<const T> from, Index width, Index stride, Acc<T>* to) {
  // Reading a few rows from end to end lets the CPU prefetch them.
  const Index band = from.col_stride == 1 ? 8 : from.rows;
  for (Index row = 0; row < from.rows; row += band) {
    const Index rows = least(band, from.rows - row);
    Acc<T>* panel = to + row * stride;
    for (Index col = 0; col < from.cols; col += width, panel += from.rows * stride) {
      copy_rows(from.block(row, col, rows, least(width, from.cols - col)), panel, stride);
    }
  }
}

}  // namespace opsmith::kernels
