// Chooses how to compute a product, and shares it among the threads. Whatever fixes the order of
// the additions is chosen from the whole product's shape, never from a thread's piece of it.
#include "linalg/gemm.h"

#include "linalg/gemm_blocks.h"
#include "linalg/gemm_dots.h"

namespace opsmith::kernels {
namespace {

// Whether `m b` is best done by dot products, given that tiles are as good for `enough` vectors.
template <typename T>
bool suits_dots(const Matrix<const T>& m, const Matrix<const T>& b, Index enough) {
  return m.col_stride == 1 && b.cols < enough && m.cols >= 2 * b.cols * simd::kLanes<T>;
}

template <typename T>
void run_dots(const CpuContext& ctx, const Matrix<const T>& m, const Matrix<const T>& b,
              const Matrix<Acc<T>>& c, GemmOptions options) {
  if (!options.threaded) return multiply_by_dots(m, b, c, options.accumulate);
  const Index cost = gemm_cost(kDotRows, m.cols, b.cols);
  ctx.parallel_for(ceil_div(m.rows, kDotRows), cost, [&](Index begin, Index end) {
    const Index row = begin * kDotRows;
    const Index rows = least(end * kDotRows, m.rows) - row;
    multiply_by_dots(m.block(row, 0, rows, m.cols), b, c.block(row, 0, rows, c.cols),
                     options.accumulate);
  });
}

// Into how many pieces to cut the columns, with the rows cut for the rest of the threads. Each
// piece packs its own part of `b`, which favours cutting columns. But threads that write the same
// row take its cache lines from each other, which costs as much as packing kSharedRow elements.
Index pieces_across(Index rows, Index depth, Index cols, Index panels, Index threads) {
  constexpr Index kSharedRow = 384;
  const Index packed = least(depth, kBlockDepth) * cols * threads;
  Index across = least(threads, panels);
  while (across > 1 && (threads % across != 0 || packed < kSharedRow * rows * across * across)) {
    --across;
  }
  return across;
}

template <typename T>
void run_tiles(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
               const Matrix<Acc<T>>& c, GemmOptions options) {
  const Index depth = block_depth(a, b);
  if (!options.threaded) return multiply_by_tiles(ctx, a, b, c, depth, options.accumulate);
  const Index panels = ceil_div(c.cols, kTileCols<T>);
  const Index tiles = ceil_div(c.rows, kTileRows);
  const Index across = pieces_across(c.rows, a.cols, c.cols, panels, ctx.threads());
  const Index down = least(ctx.threads() / across, tiles);
  const Index cost = gemm_cost(c.rows, a.cols, c.cols) / (down * across);
  ctx.parallel_for(down * across, cost, [&](Index begin, Index end) {
    if (end - begin == down * across) {
      return multiply_by_tiles(ctx, a, b, c, depth, options.accumulate);
    }
    for (Index piece = begin; piece < end; ++piece) {
      const Index i = piece / across;
      const Index j = piece % across;
      const Index row = tiles * i / down * kTileRows;
      const Index col = panels * j / across * kTileCols<T>;
      const Index rows = least(tiles * (i + 1) / down * kTileRows, c.rows) - row;
      const Index cols = least(panels * (j + 1) / across * kTileCols<T>, c.cols) - col;
      multiply_by_tiles(ctx, a.block(row, 0, rows, a.cols), b.block(0, col, b.rows, cols),
                        c.block(row, col, rows, cols), depth, options.accumulate);
    }
  });
}

template <typename T>
void run(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
         const Matrix<Acc<T>>& c, GemmOptions options) {
  if (suits_dots(a, b, least(kMostDotVectors, simd::kLanes<T>))) {
    run_dots(ctx, a, b, c, options);
  } else if (suits_dots(b.transposed(), a.transposed(), kMostDotVectors + 1)) {
    run_dots(ctx, b.transposed(), a.transposed(), c.transposed(), options);
  } else if (c.cols == 1 && c.row_stride == 1 && a.row_stride == 1) {
    // A column would fill one lane of each tile, and as a row it fills them all.
    run_tiles(ctx, b.transposed(), a.transposed(), c.transposed(), options);
  } else {
    run_tiles(ctx, a, b, c, options);
  }
}

// A small result of very long sums has work for the threads only along the sums.
template <typename T>
void run_in_parts(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
                  const Matrix<Acc<T>>& c, Index parts, GemmOptions options) {
  const Index size = c.rows * c.cols;
  const Scratch<Acc<T>> partial(ctx, parts * size);
  const auto multiply_parts = [&](Index begin, Index end) {
    for (Index part = begin; part < end; ++part) {
      const Index k = a.cols * part / parts;
      const Index depth = a.cols * (part + 1) / parts - k;
      run(ctx, a.block(0, k, a.rows, depth), b.block(k, 0, depth, b.cols),
          {&partial[part * size], c.rows, c.cols}, {.threaded = false});
    }
  };
  ctx.parallel_for(parts, options.threaded ? gemm_cost(c.rows, a.cols / parts, c.cols) : 0,
                   multiply_parts);
  for (Index i = 0; i < size; ++i) {
    Acc<T>& result = *c.at(i / c.cols, i % c.cols);
    double total = options.accumulate ? result : 0;
    for (Index part = 0; part < parts; ++part) total += partial[part * size + i];
    result = static_cast<Acc<T>>(total);
  }
}

}  // namespace

template <typename T>
void gemm(const CpuContext& ctx, const Matrix<const T>& a, const Matrix<const T>& b,
          const Matrix<Acc<T>>& c, GemmOptions options) {
  constexpr Index kSmallResult = 2048;
  constexpr Index kPartDepth = 4096;
  constexpr Index kMostParts = 64;
  if (c.rows == 0 || c.cols == 0) return;
  if (a.cols == 0) {
    for (Index row = 0; row < c.rows && !options.accumulate; ++row) {
      __builtin_memset(c.at(row, 0), 0, c.cols * sizeof(Acc<T>));
    }
  } else if (a.cols >= 4 * kPartDepth && c.rows * c.cols <= kSmallResult) {
    run_in_parts(ctx, a, b, c, least(a.cols / kPartDepth / 2 * 2, kMostParts), options);
  } else {
    run(ctx, a, b, c, options);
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
