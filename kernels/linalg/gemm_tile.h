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

// The right operand, as panels of kTileCols columns. Without masked loads, their rows must be
// readable in whole vectors.
template <typename T>
struct Panels {
  const T* data;
  Index row_stride;
  Index panel_stride;
};

template <int kRows, int kVectors, bool kIsEdge, typename T>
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
#pragma GCC unroll 4
  for (Index left = a.cols; left != 0; --left) {
    V row[kVectors];
    unroll<kVectors>([&](Index v) {
      const bool is_masked = kIsEdge && kHasMaskedLoad<T> && v == kVectors - 1;
      row[v] = is_masked ? load_first(b + v * kN, last_lanes) : simd::load<kN>(b + v * kN);
    });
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

// The tiles of one row that have all their columns.
template <int kRows, typename T>
[[gnu::flatten]] void multiply_whole(const Matrix<const T>& a, const Panels<T>& b,
                                     const Matrix<T>& c, bool accumulate) {
  const T* panel = b.data;
  for (Index col = 0; col + kTileCols<T> <= c.cols; col += kTileCols<T>, panel += b.panel_stride) {
    multiply_tile<kRows, kTileVectors, /*kIsEdge=*/false>(
        a, panel, b.row_stride, c.data + col, c.row_stride, simd::kLanes<T>, accumulate);
  }
}

// The tile at the right edge, whose columns take kVectors vectors.
template <int kRows, int kVectors, typename T>
[[gnu::flatten]] void multiply_edge(const Matrix<const T>& a, const Panels<T>& b,
                                    const Matrix<T>& c, bool accumulate) {
  const Index whole = c.cols / kTileCols<T>;
  const Index col = whole * kTileCols<T>;
  const Index last_lanes = c.cols - col - (kVectors - 1) * Index{simd::kLanes<T>};
  multiply_tile<kRows, kVectors, /*kIsEdge=*/true>(a, b.data + whole * b.panel_stride, b.row_stride,
                                                   c.data + col, c.row_stride, last_lanes,
                                                   accumulate);
}

template <typename T, typename = simd::detail::MakeIndices<kTileRows>,
          typename = simd::detail::MakeIndices<kTileRows * kTileVectors>>
struct TileKernels;

template <typename T, int... Rows, int... Edges>
struct TileKernels<T, simd::detail::Indices<Rows...>, simd::detail::Indices<Edges...>> {
  using Kernel = void (*)(const Matrix<const T>&, const Panels<T>&, const Matrix<T>&, bool);
  static constexpr Kernel kWhole[] = {multiply_whole<Rows + 1, T>...};
  static constexpr Kernel kEdge[] = {
      multiply_edge<Edges / kTileVectors + 1, Edges % kTileVectors + 1, T>...};
};

// One row of tiles, where `a` has from 1 to kTileRows rows.
template <typename T>
OPSMITH_INLINE void multiply_tiles(const Matrix<const T>& a, const Panels<T>& b, const Matrix<T>& c,
                                   bool accumulate) {
  if (c.cols >= kTileCols<T>) TileKernels<T>::kWhole[a.rows - 1](a, b, c, accumulate);
  const Index vectors = ceil_div(c.cols % kTileCols<T>, simd::kLanes<T>);
  if (vectors == 0) return;
  TileKernels<T>::kEdge[(a.rows - 1) * kTileVectors + vectors - 1](a, b, c, accumulate);
}

}  // namespace opsmith::kernels
