// The innermost loop of the matrix product: one tile of the result, held in registers.
#pragma once

#include "common/vectors.h"
#include "linalg/gemm.h"

namespace opsmith::kernels {

// The totals take 12 of 16 registers, or 24 of AVX-512's 32, which leaves room for the operands.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = simd::kVectorBytes == 64 ? 4 : 2;

template <typename T>
inline constexpr Index kTileCols = Index{kTileVectors} * simd::kLanes<T>;

// The right operand, as panels of kTileCols columns whose rows can be read in whole vectors.
template <typename T>
struct Panels {
  const T* data;
  Index row_stride;
  Index panel_stride;
};

template <int kRows, int kVectors, typename T>
OPSMITH_INLINE void multiply_tile(const Matrix<const T>& a, const T* b, Index b_stride, T* c,
                                  Index c_stride, Index last_lanes, bool accumulate) {
  using V = Vector<T>;
  constexpr Index kN = simd::kLanes<T>;
  V totals[kRows][kVectors];
  unroll<kRows>([&](Index r) {
    __builtin_prefetch(c + r * c_stride + kVectors * kN - 1);
    unroll<kVectors>([&](Index v) { totals[r][v] = V(0); });
  });
  const T* column = a.data;
  const Index a_stride = a.row_stride;
  const Index a_step = a.col_stride;
#pragma GCC unroll 2
  for (Index left = a.cols; left != 0; --left) {
    V row[kVectors];
    unroll<kVectors>([&](Index v) { row[v] = simd::load<kN>(b + v * kN); });
    unroll<kRows>([&](Index r) {
      const V factor(column[r * a_stride]);
      unroll<kVectors>([&](Index v) { totals[r][v] = simd::fma(factor, row[v], totals[r][v]); });
    });
    column += a_step;
    b += b_stride;
  }
  unroll<kRows>([&](Index r) {
    unroll<kVectors>([&](Index v) {
      T* to = c + r * c_stride + v * kN;
      const Index lanes = v == kVectors - 1 ? last_lanes : kN;
      store_up_to(to, accumulate ? totals[r][v] + load_up_to(to, lanes) : totals[r][v], lanes);
    });
  });
}

// The tile at the right edge, which has `cols` columns.
template <int kRows, int kVectors, typename T>
[[gnu::noinline, gnu::flatten]] void multiply_edge(const Matrix<const T>& a, const T* b,
                                                   Index b_stride, T* c, Index c_stride, Index cols,
                                                   bool accumulate) {
  const Index last_lanes = cols - (kVectors - 1) * Index{simd::kLanes<T>};
  if constexpr (kVectors > 1) {
    if (last_lanes <= 0) {
      return multiply_edge<kRows, kVectors - 1>(a, b, b_stride, c, c_stride, cols, accumulate);
    }
  }
  multiply_tile<kRows, kVectors>(a, b, b_stride, c, c_stride, last_lanes, accumulate);
}

// One row of tiles, where `a` has from 1 to kRows rows.
template <int kRows = kTileRows, typename T>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const Matrix<const T>& a, const Panels<T>& b,
                                                    const Matrix<T>& c, bool accumulate) {
  if constexpr (kRows > 1) {
    if (a.rows < kRows) return multiply_tiles<kRows - 1>(a, b, c, accumulate);
  }
  const T* panel = b.data;
  Index col = 0;
  for (; col + kTileCols<T> <= c.cols; col += kTileCols<T>, panel += b.panel_stride) {
    multiply_tile<kRows, kTileVectors>(a, panel, b.row_stride, c.data + col, c.row_stride,
                                       simd::kLanes<T>, accumulate);
  }
  if (col < c.cols) {
    multiply_edge<kRows, kTileVectors>(a, panel, b.row_stride, c.data + col, c.row_stride,
                                       c.cols - col, accumulate);
  }
}

}  // namespace opsmith::kernels
