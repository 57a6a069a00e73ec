// The product of a matrix and a few vectors, as dot products. It reads the matrix once, in place,
// where tiles would first have to transpose it or would leave most of their lanes empty.
#pragma once

#include "linalg/gemm_pack.h"

namespace opsmith::kernels {

inline constexpr Index kMostDotVectors = 8;
inline constexpr int kDotRows = 4;

// Up to kDotRows rows of `m` with kVectors vectors, which are padded with zeros to `stride`.
template <int kVectors, typename T>
[[gnu::flatten]] void dot_tile(const Matrix<const T>& m, const Acc<T>* vectors, Index stride,
                               const Matrix<Acc<T>>& c, bool accumulate) {
  using V = Vector<T>;
  constexpr int kN = simd::kLanes<T>;
  const T* rows[kDotRows];
  V totals[kDotRows][kVectors];
  unroll<kDotRows>([&](Index r) {
    rows[r] = m.at(least(r, m.rows - 1), 0);
    unroll<kVectors>([&](Index v) { totals[r][v] = V(0); });
  });
  const auto step = [&](Index k, Index lanes) {
    unroll<kDotRows>([&](Index r) {
      const V row = load_up_to(rows[r] + k, lanes);
      unroll<kVectors>([&](Index v) {
        totals[r][v] = simd::fma(row, simd::load<kN>(vectors + v * stride + k), totals[r][v]);
      });
    });
  };
  const Index whole = m.cols / kN * kN;
  for (Index k = 0; k < whole; k += kN) step(k, kN);
  if (whole < m.cols) step(whole, m.cols - whole);
  unroll<kDotRows>([&](Index r) {
    if (r >= m.rows) return;
    unroll<kVectors>([&](Index v) {
      *c.at(r, v) = simd::reduce_sum(totals[r][v]) + (accumulate ? *c.at(r, v) : 0);
    });
  });
}

// c = m b, where the rows of `m` are dense and `b` has at most kMostDotVectors columns.
template <typename T>
void multiply_by_dots(const Matrix<const T>& m, const Matrix<const T>& b, const Matrix<Acc<T>>& c,
                      bool accumulate) {
  constexpr Index kRoom = 16384 / sizeof(Acc<T>);
  alignas(64) Acc<T> vectors[kRoom];
  const Index longest = kRoom / (b.cols == 1 ? 1 : b.cols <= 4 ? 4 : kMostDotVectors);
  for (Index k = 0; k < m.cols; k += longest, accumulate = true) {
    const Index depth = least(longest, m.cols - k);
    const Index stride = round_up(depth, simd::kLanes<T>);
    pack(b.block(k, 0, depth, b.cols).transposed(), depth, stride, vectors);
    for (Index row = 0; row < m.rows; row += kDotRows) {
      const Matrix<const T> rows = m.block(row, k, least(kDotRows, m.rows - row), depth);
      for (Index v = 0; v < b.cols; v += 2) {
        const Matrix<Acc<T>> tile = c.block(row, v, rows.rows, least(2, b.cols - v));
        tile.cols == 2 ? dot_tile<2>(rows, vectors + v * stride, stride, tile, accumulate)
                       : dot_tile<1>(rows, vectors + v * stride, stride, tile, accumulate);
      }
    }
  }
}

}  // namespace opsmith::kernels
