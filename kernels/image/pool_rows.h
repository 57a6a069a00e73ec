// Pools wide images a row at a time: first down the columns of the windows, then along the result.
#pragma once

#include "image/strips.h"
#include "image/window.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

template <typename T>
bool suits_rows(const PlaneShape& s) {
  return least(s.x.out, s.x.size) >= simd::kLanes<T> && s.x.taps <= s.x.size;
}

// Calls store(column, totals) to cover `width` results, each of `count` terms that lie `distance`
// apart. The last vector may overlap the one before.
template <typename Kind, int kStep, typename T, typename Store>
OPSMITH_INLINE void combine_terms(const T* from, Index width, Index step, Index count,
                                  Index distance, const Store& store) {
  constexpr int kN = simd::kLanes<T>;
  for (Index next = 0; next < width; next += kN) {
    const Index col = least(next, width - kN);
    const T* term = from + col * step;
    auto total = load_every<kN, kStep>(term, step);
    for (Index i = 1; i < count; ++i) {
      total = Kind::combine(load_every<kN, kStep>(term + i * distance, step), total);
    }
    store(col, total);
  }
}

// `line` is a padded row, and `counts` has the number of columns in each window.
template <typename Kind, int kStep, typename T>
[[gnu::noinline, gnu::flatten]] void pool_some_rows(const PlaneShape s, Range rows, const T* x,
                                                    T* out, Acc<T>* line, const Acc<T>* counts) {
  for (Index at = rows.begin; at < rows.end; ++at) {
    const Index row = at % s.y.out;
    const Range taps = s.y.taps_of(row);
    const T* first = x + at / s.y.out * s.in_pixels() + s.y.source(row, taps.begin) * s.x.size;
    combine_terms<Kind, 1>(first, s.x.size, 1, taps.size(), s.x.size, [&](Index col, auto totals) {
      simd::store(line + s.x.padding + col, totals);
    });
    combine_terms<Kind, kStep>(line, s.x.out, s.x.stride, s.x.taps, 1, [&](Index col, auto totals) {
      if constexpr (Kind::kIsMean) {
        totals =
            totals / (simd::load<simd::kLanes<T>>(counts + col) * static_cast<Acc<T>>(taps.size()));
      }
      simd::store(out + at * s.x.out + col, totals);
    });
  }
}

template <typename Kind, typename T>
void pool_rows(const CpuContext& ctx, const PlaneShape& s, const T* x, T* out) {
  using A = Acc<T>;
  const Scratch<A> counts(ctx, s.x.out);
  for (Index col = 0; col < s.x.out; ++col) counts[col] = static_cast<A>(s.x.taps_of(col).size());
  const Index width = s.x.size + 2 * s.x.taps;
  const Index cost = s.x.size * least(s.y.taps, s.y.size) + s.x.out * s.x.taps;
  const auto run = s.x.stride == 1   ? pool_some_rows<Kind, 1, T>
                   : s.x.stride == 2 ? pool_some_rows<Kind, 2, T>
                                     : pool_some_rows<Kind, kAnyStep, T>;
  ctx.parallel_for(s.planes * s.y.out, cost, [&](Index begin, Index end) {
    const Scratch<A> line(ctx, width);
    fill_strips(line.data(), Kind::template identity<A>(), width);
    run(s, {begin, end}, x, out, line.data(), counts.data());
  });
}

}  // namespace opsmith::kernels
