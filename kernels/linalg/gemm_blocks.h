// The product by tiles, on one thread. A block of `b` stays in the L2 cache while each row of
// tiles, whose part of `a` stays in L1, runs along it. An operand is read where it lies unless a
// packed copy would repay its cost.
#pragma once

#include "linalg/gemm_pack.h"
#include "linalg/gemm_tile.h"

namespace opsmith::kernels {

inline constexpr Index kBlockDepth = 256;
inline constexpr Index kBlockBytes = Index{256} << 10;
inline constexpr Index kL1Bytes = Index{32} << 10;
// So few rows of `a` do not use `b` often enough to repay packing it.
inline constexpr Index kFewRows = Index{4} * kTileRows;
// Nor do this many, if `b` is compact enough to stay in L2 as it is.
inline constexpr Index kSomeRows = 128;

template <typename T>
bool spans_at_most(const Matrix<const T>& m, Index bytes) {
  return m.rows * most(m.row_stride, -m.row_stride) * Index{sizeof(T)} <= bytes;
}

// How many terms each tile adds up in one visit.
template <typename T>
Index block_depth(const Matrix<const T>& a, const Matrix<const T>& b) {
  // A `b` that is streamed from memory is read a few rows at a time, which the CPU can prefetch.
  const bool is_streamed = a.rows <= kFewRows && b.col_stride == 1 && b.cols > 4 * kTileCols<T> &&
                           !spans_at_most(b, kL1Bytes);
  return is_streamed ? (a.rows == 1           ? 8
                        : a.rows <= kTileRows ? 16
                                              : 32)
                     : even_piece(b.rows, kBlockDepth);
}

template <typename T>
bool reads_in_place(const Matrix<const T>& b, Index uses) {
  return !kIsHalf<T> && b.col_stride == 1 && (kHasMaskedLoad<T> || b.cols % simd::kLanes<T> == 0) &&
         (uses <= kFewRows || spans_at_most(b, uses <= kSomeRows ? kBlockBytes / 2 : kL1Bytes));
}

// Packs `a` as tiles, keeping whichever of its axes is the dense one, and multiplies each.
template <typename T>
[[gnu::noinline]] void multiply_packed_rows(const Matrix<const T>& a, const Panels<Acc<T>>& b,
                                            const Matrix<Acc<T>>& c, bool accumulate) {
  constexpr Index kTiles = 8;
  constexpr Index kPaddedRows = round_up(kTileRows, simd::kLanes<T>);
  alignas(64) Acc<T> room[kTiles * kPaddedRows * kBlockDepth];
  const bool by_columns = a.row_stride == 1;
  const Index group = by_columns ? kTiles * kTileRows : kTileRows;
  const Index row_stride = by_columns ? 1 : round_up(a.cols, simd::kLanes<T>);
  for (Index first = 0; first < a.rows; first += group) {
    const Matrix<const T> rows = a.block(first, 0, least(group, a.rows - first), a.cols);
    by_columns ? pack(rows.transposed(), kTileRows, kPaddedRows, room)
               : pack(rows, a.cols, row_stride, room);
    const Acc<T>* tile = room;
    for (Index row = 0; row < rows.rows; row += kTileRows, tile += kPaddedRows * a.cols) {
      const Index height = least(kTileRows, rows.rows - row);
      multiply_tiles({tile, height, a.cols, row_stride, by_columns ? kPaddedRows : 1}, b,
                     c.block(first + row, 0, height, c.cols), accumulate);
    }
  }
}

template <typename T>
OPSMITH_INLINE void multiply_block(const Matrix<const T>& a, const Panels<Acc<T>>& b,
                                   const Matrix<Acc<T>>& c, bool accumulate) {
  if constexpr (!kIsHalf<T>) {
    // Columns far apart would compete for a few sets of the cache.
    if (a.col_stride == 1 || c.cols <= 2 * kTileCols<T> ||
        spans_at_most(a.transposed(), kBlockBytes)) {
      for (Index row = 0, rows = 0; row < a.rows; row += rows) {
        // A tile of one or two rows would wait on its own results, so the last two share evenly.
        const Index left = a.rows - row;
        rows = left <= kTileRows ? left : least(kTileRows, ceil_div(left, 2));
        multiply_tiles(a.block(row, 0, rows, a.cols), b, c.block(row, 0, rows, c.cols), accumulate);
      }
      return;
    }
  }
  multiply_packed_rows(a, b, c, accumulate);
}

// `room` holds `depth` by `width` values, or is null if `b` is read in place.
template <typename T>
void multiply_blocks(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<Acc<T>>& c,
                     Index depth, Index width, Acc<T>* room, bool accumulate) {
  constexpr Index kCols = kTileCols<T>;
  for (Index col = 0; col < c.cols; col += width) {
    const Index cols = least(width, c.cols - col);
    for (Index k = 0; k < a.cols; k += depth) {
      const Matrix<const T> block = b.block(k, col, least(depth, a.cols - k), cols);
      Panels<Acc<T>> panels{room, kCols, kCols * block.rows};
      if (room != nullptr) {
        pack(block, kCols, kCols, room);
      } else if constexpr (!kIsHalf<T>) {
        panels = {block.data, block.row_stride, kCols};
      }
      multiply_block(a.block(0, k, a.rows, block.rows), panels, c.block(0, col, c.rows, cols),
                     accumulate || k > 0);
    }
  }
}

template <typename T>
void multiply_by_tiles(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
                       const Matrix<Acc<T>>& c, Index depth, bool accumulate) {
  constexpr Index kSize = sizeof(Acc<T>);
  if (reads_in_place(b.block(0, 0, depth, b.cols), a.rows)) {
    return multiply_blocks(a, b, c, depth, c.cols, nullptr, accumulate);
  }
  const Index limit = (a.rows <= kFewRows ? kL1Bytes / 2 : kBlockBytes) / kSize;
  const Index width =
      round_up(c.cols * depth <= limit ? c.cols : even_piece(c.cols, limit / depth), kTileCols<T>);
  alignas(64) Acc<T> small[kL1Bytes / kSize];
  if (depth * width * kSize <= kL1Bytes) {
    return multiply_blocks(a, b, c, depth, width, small, accumulate);
  }
  const Scratch<Acc<T>> large(ctx, depth * width);
  multiply_blocks(a, b, c, depth, width, large.data(), accumulate);
}

}  // namespace opsmith::kernels
