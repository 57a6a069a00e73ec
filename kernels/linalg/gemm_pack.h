// Copies blocks of the operands into the order and type in which the tiles read them.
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
[[gnu::flatten]] void copy_columns(const Matrix<const T> from, Acc<T>* to, Index stride) {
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

// Copies `from` into rows that lie `stride` apart, each padded with zeros to whole vectors.
template <typename T>
[[gnu::noinline]] void copy_rows(const Matrix<const T> from, Acc<T>* to, Index stride) {
  constexpr int kN = simd::kLanes<T>;
  if (from.col_stride == 1) {
    for (Index row = 0; row < from.rows; ++row) {
      const T* line = from.data + row * from.row_stride;
      for (Index col = 0; col < from.cols; col += kN) {
        simd::store(to + row * stride + col, load_up_to(line + col, from.cols - col));
      }
    }
    return;
  }
  for (Index row = 0; row < from.rows && from.cols % kN != 0; ++row) {
    simd::store(to + row * stride + from.cols / kN * kN, Vector<T>(0));
  }
  from.row_stride == 1 ? copy_columns(from, to, stride) : copy_elements(from, to, stride);
}

// `to` has room for the columns of `b` rounded up to whole panels.
template <typename T>
Panels<Acc<T>> pack_panels(const Matrix<const T>& b, Acc<T>* to) {
  constexpr Index kCols = kTileCols<T>;
  for (Index col = 0; col < b.cols; col += kCols) {
    copy_rows(b.block(0, col, b.rows, least(kCols, b.cols - col)), to + col * b.rows, kCols);
  }
  return {to, kCols, kCols * b.rows};
}

// The room that a packed tile of the left operand takes for each column.
template <typename T>
inline constexpr Index kPackedRows = round_up(kTileRows, simd::kLanes<T>);

// Packs at most kTileRows rows, and keeps whichever of their axes is the adjacent one.
template <typename T>
Matrix<const Acc<T>> pack_tile(const Matrix<const T>& a, Acc<T>* to) {
  if (a.row_stride == 1) {
    copy_rows(a.transposed(), to, kPackedRows<T>);
    return {to, a.rows, a.cols, 1, kPackedRows<T>};
  }
  const Index stride = round_up(a.cols, simd::kLanes<T>);
  copy_rows(a, to, stride);
  return {to, a.rows, a.cols, stride, 1};
}

}  // namespace opsmith::kernels
