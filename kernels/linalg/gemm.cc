// A block of `b` stays in the L2 cache while each row of tiles, whose part of `a` stays in L1,
// runs along it. An operand is read where it lies unless a packed copy would repay its cost.
#include "linalg/gemm.h"

#include "linalg/gemm_pack.h"
#include "linalg/gemm_tile.h"

namespace opsmith::kernels {
namespace {

constexpr Index kBlockDepth = 256;
constexpr Index kBlockBytes = Index{256} << 10;
constexpr Index kL1Bytes = Index{32} << 10;

template <typename T>
constexpr Index kBlockCols = kBlockBytes / kBlockDepth / sizeof(Acc<T>);

template <typename T>
bool fits_in_l1(const Matrix<const T>& m) {
  const Index span = m.rows * __builtin_labs(m.row_stride);
  return span * Index{sizeof(T)} <= kL1Bytes;
}

template <typename T>
Panels<Acc<T>> panels_of(const Matrix<const T>& b, Index uses, Acc<T>* room) {
  if constexpr (!kIsHalf<T>) {
    const bool has_whole_vectors = b.col_stride == 1 && b.cols % simd::kLanes<T> == 0;
    if (has_whole_vectors && (uses <= 2 * kTileRows || fits_in_l1(b))) {
      return {b.data, b.row_stride, kTileCols<T>};
    }
  }
  return pack_panels(b, room);
}

template <typename T>
Matrix<const Acc<T>> tile_of(const Matrix<const T>& a, Index uses, Acc<T>* room) {
  if constexpr (!kIsHalf<T>) {
    if (a.col_stride == 1 || uses <= 4 * kTileCols<T> || a.cols <= 64) return a;
  }
  return pack_tile(a, room);
}

template <typename T>
void multiply_block(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<Acc<T>>& c,
                    bool accumulate, Acc<T>* room) {
  alignas(64) Acc<T> tile_room[kBlockDepth * kPackedRows<T>];
  const Panels<Acc<T>> panels = panels_of(b, a.rows, room);
  for (Index row = 0, rows = 0; row < a.rows; row += rows) {
    // A tile of one or two rows would wait on its own results, so the last two share theirs evenly.
    const Index left = a.rows - row;
    rows = left <= kTileRows ? left : least(kTileRows, ceil_div(left, 2));
    multiply_tiles(tile_of(a.block(row, 0, rows, a.cols), b.cols, tile_room), panels,
                   c.block(row, 0, rows, c.cols), accumulate);
  }
}

// The size of the fewest equal pieces of `size` that are multiples of `step`, and at most `limit`.
Index even_piece(Index size, Index limit, Index step) {
  return round_up(size <= limit ? size : ceil_div(size, ceil_div(size, limit)), step);
}

template <typename T>
void multiply(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
              const Matrix<Acc<T>>& c, bool accumulate) {
  const Index depth = even_piece(a.cols, kBlockDepth, 1);
  const Index width = even_piece(c.cols, kBlockCols<T>, kTileCols<T>);
  const auto multiply_blocks = [&](Acc<T>* room) {
    for (Index col = 0; col < c.cols; col += width) {
      const Index cols = least(width, c.cols - col);
      for (Index k = 0; k < a.cols; k += depth) {
        const Index count = least(depth, a.cols - k);
        multiply_block(a.block(0, k, a.rows, count), b.block(k, col, count, cols),
                       c.block(0, col, c.rows, cols), accumulate || k > 0, room);
      }
    }
  };
  alignas(64) Acc<T> small[kL1Bytes / sizeof(Acc<T>)];
  if (depth * width * sizeof(Acc<T>) <= sizeof(small)) return multiply_blocks(small);
  multiply_blocks(Scratch<Acc<T>>(ctx, depth * width).data());
}

// Cuts the result into a piece for each thread. Each piece packs its own part of `b`, so cutting
// between columns is the cheaper way until the pieces grow narrow.
template <typename T>
void multiply_in_parallel(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
                          const Matrix<Acc<T>>& c, bool accumulate) {
  const Index panels = ceil_div(c.cols, kTileCols<T>);
  const Index tiles = ceil_div(c.rows, kTileRows);
  Index across = ctx.threads();
  const auto is_narrow = [&] {
    return panels < across || 2 * c.cols * ctx.threads() < c.rows * across * across;
  };
  while (across > 1 && (ctx.threads() % across != 0 || is_narrow())) --across;
  const Index down = least(ctx.threads() / across, tiles);
  const Index cost = gemm_cost(c.rows, a.cols, c.cols) / (down * across);
  ctx.parallel_for(down * across, cost, [&](Index begin, Index end) {
    if (end - begin == down * across) return multiply(ctx, a, b, c, accumulate);
    for (Index piece = begin; piece < end; ++piece) {
      const Index i = piece / across;
      const Index j = piece % across;
      const Index row = tiles * i / down * kTileRows;
      const Index col = panels * j / across * kTileCols<T>;
      const Index rows = least(tiles * (i + 1) / down * kTileRows, c.rows) - row;
      const Index cols = least(panels * (j + 1) / across * kTileCols<T>, c.cols) - col;
      multiply(ctx, a.block(row, 0, rows, a.cols), b.block(0, col, b.rows, cols),
               c.block(row, col, rows, cols), accumulate);
    }
  });
}

}  // namespace

template <typename T>
void gemm(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
          const Matrix<Acc<T>>& c, GemmOptions options) {
  if (c.rows == 0 || c.cols == 0) return;
  if (a.cols == 0) {
    for (Index row = 0; row < c.rows && !options.accumulate; ++row) {
      __builtin_memset(c.at(row, 0), 0, c.cols * sizeof(Acc<T>));
    }
  } else if (options.threaded) {
    multiply_in_parallel(ctx, a, b, c, options.accumulate);
  } else {
    multiply(ctx, a, b, c, options.accumulate);
  }
}

#define OPSMITH_INSTANTIATE_GEMM(T)                                                     \
  template void gemm(const CpuContext&, const Matrix<const T>&, const Matrix<const T>&, \
                     const Matrix<Acc<T>>&, GemmOptions)  // NOLINT(bugprone-macro-parentheses)

OPSMITH_INSTANTIATE_GEMM(Half);
OPSMITH_INSTANTIATE_GEMM(BFloat16);
OPSMITH_INSTANTIATE_GEMM(float);
OPSMITH_INSTANTIATE_GEMM(double);

}  // namespace opsmith::kernels
