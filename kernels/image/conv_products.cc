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

template <int kRows, int kVectors, typename A>
[[gnu::flatten]] void term_tile(const TermProduct<A>& p, Index row, Index col) {
  using V = Vector<A>;
  constexpr Index kN = simd::kLanes<A>;
  const A* a[kRows];
  V totals[kRows][kVectors];
  const auto target = [&](Index r) {
    return p.c.data + (p.c_rows != nullptr ? p.c_rows[row + r] : (row + r) * p.c.row_stride) + col;
  };
  unroll<kRows>([&](Index r) {
    a[r] = p.a + (row + r) * p.a_stride;
    const V start(p.bias != nullptr ? p.bias[row + r] : 0);
    unroll<kVectors>([&](Index v) {
      if constexpr (kRows > 1) __builtin_prefetch(target(r) + v * kN);
      totals[r][v] = start;
    });
  });
  const A* b = p.b + col;
  const Term* end = p.terms + p.depth;
#pragma GCC unroll 2
  for (const Term* term = p.terms; term != end; ++term) {
    V values[kVectors];
    unroll<kVectors>([&](Index v) { values[v] = simd::load<kN>(b + term->b + v * kN); });
    unroll<kRows>([&](Index r) {
      const V factor(a[r][term->a]);
      unroll<kVectors>([&](Index v) { totals[r][v] = simd::fma(factor, values[v], totals[r][v]); });
    });
  }
  const Index last_lanes = p.c.cols - col - (kVectors - 1) * kN;
  const bool accumulate = p.accumulate;
  unroll<kRows>([&](Index r) {
    A* to = target(r);
    unroll<kVectors>([&](Index v) {
      const Index lanes = v == kVectors - 1 ? last_lanes : kN;
      const V total = totals[r][v];
      store_up_to(to + v * kN, accumulate ? total + load_up_to(to + v * kN, lanes) : total, lanes);
    });
  });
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
      const V factor = load(b[k]);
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
  static constexpr void (*kOfTerms[])(const TermProduct<A>&, Index, Index) = {
      term_tile<Is / kTileVectors + 1, Is % kTileVectors + 1, A>...};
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
  TermProduct<A> part = product;
  each_piece(product.depth, kPanelDepth, [&](Index first, Index depth) {
    part.terms = product.terms + first;
    part.depth = depth;
    each_piece(ceil_div(part.c.cols, kN), kTileVectors, [&](Index vector, Index vectors) {
      each_piece(part.c.rows, kTileRows, [&](Index row, Index rows) {
        Tiles<A>::kOfTerms[tile_index(rows, vectors)](part, row, vector * kN);
      });
    });
    part.accumulate = true;
    part.bias = nullptr;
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
