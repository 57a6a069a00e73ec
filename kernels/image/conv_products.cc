#include "image/conv_products.h"

#include "linalg/gemm_tile.h"

namespace opsmith::kernels {
namespace {

// So many rows of a panel stay in the L1 cache while all the rows of `a` pass.
constexpr Index kPanelDepth = 100;

// Calls body(first, size) for the fewest pieces of at most `limit`, which differ by at most one.
template <typename Body>
OPSMITH_INLINE void each_piece(Index count, Index limit, const Body& body) {
  if (count <= limit) return body(0, count);
  const Index pieces = ceil_div(count, limit);
  const Index size = count / pieces;
  const Index larger = count % pieces;
  for (Index i = 0; i < pieces; ++i) body(i * size + least(i, larger), size + Index{i < larger});
}

// GCC would otherwise read a vector from memory again for each product that it is in.
template <typename V>
OPSMITH_INLINE V in_register(V values) {
#if OPSMITH_SIMD_X86 >= 2
  asm("" : "+v"(values.raw));
#endif
  return values;
}

template <typename A>
[[gnu::noinline]] void store_edge(A* to, const Vector<A>* totals, Index cols, A bias,
                                  bool accumulate) {
  for (Index col = 0; col < cols; col += simd::kLanes<A>, ++totals) {
    const Vector<A> start = accumulate ? load_up_to(to + col, cols - col) : Vector<A>(bias);
    store_up_to(to + col, *totals + start, cols - col);
  }
}

// The tiles of kRows rows each, from `row` to `end`, in the panel at `col`.
template <int kRows, int kVectors, typename A>
[[gnu::flatten]] void term_tiles(const TermProduct<A>& product, Index row, Index end, Index col) {
  using V = Vector<A>;
  constexpr Index kN = simd::kLanes<A>;
  const TermProduct<A> p = product;
  const A* b = p.b + col;
  for (; row < end; row += kRows) {
    A* const* targets = p.c_rows + row;
    V totals[kRows][kVectors];
    unroll<kRows>([&](Index r) {
      __builtin_prefetch(targets[r] + col + kVectors * kN - 1);
      unroll<kVectors>([&](Index v) { totals[r][v] = V(0); });
    });
    const A* a = p.a + row * p.a_stride;
#pragma GCC unroll 2
    for (const Term* term = p.terms; term != p.terms + p.depth; ++term) {
      V values[kVectors];
      unroll<kVectors>([&](Index v) { values[v] = simd::load<kN>(b + term->b + v * kN); });
      unroll<kRows>([&](Index r) {
        const V factor(a[r * p.a_stride + term->a]);
        unroll<kVectors>(
            [&](Index v) { totals[r][v] = simd::fma(factor, values[v], totals[r][v]); });
      });
    }
    const auto store = [&](const auto& start) {
      unroll<kRows>([&](Index r) {
        A* to = targets[r] + col;
        unroll<kVectors>(
            [&](Index v) { simd::store(to + v * kN, totals[r][v] + start(r, to + v * kN)); });
      });
    };
    if (col + kVectors * kN > p.cols) [[unlikely]] {
      V edge[kRows][kVectors];
      unroll<kRows>(
          [&](Index r) { unroll<kVectors>([&](Index v) { edge[r][v] = totals[r][v]; }); });
      for (Index r = 0; r < kRows; ++r) {
        store_edge<A>(targets[r] + col, edge[r], p.cols - col,
                      p.bias == nullptr ? 0 : p.bias[row + r], p.accumulate);
      }
    } else if (p.accumulate) {
      store([](Index /*r*/, const A* to) { return simd::load<kN>(to); });
    } else {
      store([&](Index r, const A* /*to*/) { return V(p.bias == nullptr ? 0 : p.bias[row + r]); });
    }
  }
}

template <int kRuns, int kRows, typename A>
[[gnu::flatten]] void run_tile(const RunProduct<A>& p, Index row, Index run) {
  using V = Vector<A>;
  constexpr int kN = simd::kLanes<A>;
  constexpr int kGroups = ceil_div(Index{kRows} * kRuns, kN);
  const A* a[kRows];
  const A* b[kRuns];
  V totals[kGroups * kN];
  unroll<kRows>([&](Index r) { a[r] = p.a.at(row + r, 0); });
  unroll<kRuns>([&](Index k) { b[k] = p.b + p.runs[run + k]; });
  unroll<kGroups>([&](Index g) { unroll<kN>([&](Index i) { totals[g * kN + i] = V(0); }); });
  const auto step = [&](const auto& load) {
    V values[kRows];
    unroll<kRows>([&](Index r) { values[r] = load(a[r]); });
    unroll<kRuns>([&](Index k) {
      const V factor = in_register(load(b[k]));
      unroll<kRows>([&](Index r) {
        totals[r * kRuns + k] = simd::fma(factor, values[r], totals[r * kRuns + k]);
      });
    });
  };
  const Index whole = p.a.cols / kN * kN;
  for (Index i = 0; i < whole; i += kN) step([i](const A* x) { return simd::load<kN>(x + i); });
  if (whole < p.a.cols) step([&](const A* x) { return load_first(x + whole, p.a.cols - whole); });
  A sums[kGroups * kN];
  unroll<kGroups>([&](Index g) {
    simd::store(sums + g * kN, across_each(totals + g * kN, [](V x, V y) { return x + y; }));
  });
  for (Index r = 0; r < kRows; ++r) {
    A* to = p.c.at(row + r, run);
    unroll<kRuns>([&](Index k) { to[k] = sums[r * kRuns + k] + (p.accumulate ? to[k] : 0); });
  }
}

template <typename A, typename = simd::detail::MakeIndices<kTileRows * kTileVectors>>
struct Tiles;

// Each table has a tile of every size, up to kTileRows by kTileVectors.
template <typename A, int... Is>
struct Tiles<A, simd::detail::Indices<Is...>> {
  static constexpr void (*kOfTerms[])(const TermProduct<A>&, Index, Index, Index) = {
      term_tiles<Is / kTileVectors + 1, Is % kTileVectors + 1, A>...};
  static constexpr void (*kOfRuns[])(const RunProduct<A>&, Index, Index) = {
      run_tile<Is / kTileVectors + 1, Is % kTileVectors + 1, A>...};
};

constexpr Index tile_index(Index longer, Index shorter) {
  return (longer - 1) * kTileVectors + shorter - 1;
}

}  // namespace

template <typename A>
void multiply(const TermProduct<A>& product) {
  constexpr Index kN = simd::kLanes<A>;
  // The first `split` rows go in tiles that have one row more than the others.
  const Index tiles = ceil_div(product.rows, kTileRows);
  const Index rows = product.rows / tiles;
  const Index split = product.rows % tiles * (rows + 1);
  TermProduct<A> part = product;
  each_piece(product.depth, kPanelDepth, [&](Index first, Index depth) {
    part.terms = product.terms + first;
    part.depth = depth;
    each_piece(ceil_div(part.cols, kN), kTileVectors, [&](Index vector, Index vectors) {
      if (split > 0) Tiles<A>::kOfTerms[tile_index(rows + 1, vectors)](part, 0, split, vector * kN);
      Tiles<A>::kOfTerms[tile_index(rows, vectors)](part, split, part.rows, vector * kN);
    });
    part.accumulate = true;
  });
}

template <typename A>
void multiply(const RunProduct<A>& product) {
  each_piece(product.c.cols, kTileRows, [&](Index run, Index runs) {
    each_piece(product.c.rows, kTileVectors, [&](Index row, Index rows) {
      Tiles<A>::kOfRuns[tile_index(runs, rows)](product, row, run);
    });
  });
}

template void multiply(const TermProduct<float>&);
template void multiply(const TermProduct<double>&);
template void multiply(const RunProduct<float>&);
template void multiply(const RunProduct<double>&);

}  // namespace opsmith::kernels
