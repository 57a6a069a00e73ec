// Reduces any set of axes, one run of adjacent axes at a time. The order of the operations depends
// on the shape alone, so every thread count gives the same bits.
#pragma once

#include "opsmith/args.h"
#include "opsmith/context.h"
#include "opsmith/reduction.h"
#include "reduce/pairwise.h"

namespace opsmith::kernels {

// A dense tensor seen as [outer, count, inner], whose middle axis is reduced in `parts` pieces.
struct Pass {
  Index outer;
  Index count;
  Index inner;
  Index parts = 1;

  Index size() const { return outer * count * inner; }
  Index results() const { return outer * parts * inner; }
  Index part_size() const { return ceil_div(count, parts); }
};

// Calls body(slice, slices, first, count) to cover the slices [begin, end) of the results' first
// two axes. Each call's slices come from adjacent groups of `count` rows, from row `first` on.
template <typename Body>
OPSMITH_INLINE void each_part(const Pass pass, Index begin, Index end, const Body& body) {
  const Index step = pass.parts == 1 ? end - begin : 1;
  for (Index slice = begin; slice < end; slice += step) {
    const Index first = slice % pass.parts * pass.part_size();
    body(slice, step, slice / pass.parts * pass.count + first,
         least(pass.part_size(), pass.count - first));
  }
}

template <typename Kind, typename To, typename V>
OPSMITH_INLINE void store_results(To* out, V totals, Index count, Index divisor) {
  if constexpr (Kind::kIsMean) totals = totals / static_cast<typename V::Element>(divisor);
  store_up_to(out, totals, count);
}

template <typename Kind, typename T, typename To>
[[gnu::noinline, gnu::flatten]] void reduce_some_rows(Pairwise<Kind, T> pairwise, const T* x,
                                                      Index rows, Index count, To* out,
                                                      Index divisor) {
  pairwise.rows(x, rows, count, [=](Index row, Vector<T> totals) {
    store_results<Kind>(out + row, totals, rows - row, divisor);
  });
}

template <typename Kind, typename T, typename To>
void reduce_rows(const CpuContext& ctx, const Pass& pass, const T* x, To* out, Index divisor) {
  constexpr Index kRowCost = 10;
  const Pairwise<Kind, T> pairwise(x + pass.size());
  ctx.parallel_for(pass.results(), kRowCost + pass.part_size() / 2, [&](Index begin, Index end) {
    each_part(pass, begin, end, [&](Index slice, Index slices, Index first, Index count) {
      reduce_some_rows(pairwise, x + first, slices, count, out + slice, divisor);
    });
  });
}

template <typename Kind, typename T, typename To>
[[gnu::noinline, gnu::flatten]] void reduce_strips(Pairwise<Kind, T> pairwise, const T* x,
                                                   const Pass pass, Index width, To* out,
                                                   Index divisor) {
  for (Index i = 0; i < pass.outer; ++i, x += pass.count * pass.inner, out += pass.inner) {
    pairwise.columns(x, pass.count, pass.inner, width, [=](Index column, Vector<T> totals) {
      store_results<Kind>(out + column, totals, width - column, divisor);
    });
  }
}

template <typename Kind, typename T, typename To>
void reduce_columns(const CpuContext& ctx, const Pass& pass, const T* x, To* out, Index divisor) {
  const Pairwise<Kind, T> pairwise(x + pass.size());
  const Index inner = pass.inner;
  const Index strip = round_up(even_piece(inner, pairwise.kStrip), simd::kLanes<T>);
  const Index all = pass.outer * pass.parts;
  const Index cost = (pass.part_size() + 4) * strip / 2;
  ctx.parallel_for(ceil_div(inner, strip) * all, cost, [&](Index begin, Index end) {
    for (Index at = begin / all; at * all < end; ++at) {
      const Index column = at * strip;
      const auto body = [&](Index slice, Index slices, Index first, Index count) {
        reduce_strips(pairwise, x + first * inner + column, {slices, count, inner},
                      least(strip, inner - column), out + slice * inner + column, divisor);
      };
      each_part(pass, most(begin - at * all, 0), least(end - at * all, all), body);
    }
  });
}

template <typename Kind, typename T, typename To>
void run_pass(const CpuContext& ctx, const Pass& pass, const T* x, To* out, Index divisor) {
  pass.inner == 1 ? reduce_rows<Kind>(ctx, pass, x, out, divisor)
                  : reduce_columns<Kind>(ctx, pass, x, out, divisor);
}

// The runs of adjacent axes that are all kept or all reduced.
class Runs {
 public:
  Runs(Span<Index> shape, Span<Index> kept) {
    for (Index axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      const bool is_reduced = kept[axis] != shape[axis];
      if (count_ == 0 || is_reduced_[count_ - 1] != is_reduced) {
        is_reduced_[count_] = is_reduced;
        sizes_[count_++] = 1;
      }
      sizes_[count_ - 1] *= shape[axis];
    }
  }

  // Plans a pass over the longest run, which leaves the least for later ones, and shrinks that run.
  Pass take_pass() {
    const int run = longest();
    if (run < 0) return {1, 1, extent(0, count_)};
    Pass pass{extent(0, run), sizes_[run], extent(run + 1, count_)};
    sizes_[run] = pass.parts = parts_of(pass);
    return pass;
  }

  bool done() const { return longest() < 0; }

 private:
  // Few results of many elements each are computed in parts, so that every thread has work.
  static Index parts_of(const Pass& pass) {
    constexpr Index kTasks = 128;
    constexpr Index kLeastElements = 16384;
    constexpr Index kLeastRows = 64;
    const Index rows = round_up(ceil_div(kLeastElements, pass.inner), kLeastRows);
    const Index parts = least(pass.count / rows, kTasks / pass.outer);
    return parts < 2 ? 1 : ceil_div(pass.count, ceil_div(pass.count, parts));
  }

  int longest() const {
    int best = -1;
    for (int i = 0; i < count_; ++i) {
      if (is_reduced_[i] && sizes_[i] != 1 && (best < 0 || sizes_[i] >= sizes_[best])) best = i;
    }
    return best;
  }

  Index extent(int begin, int end) const {
    Index product = 1;
    for (int i = begin; i < end; ++i) product *= sizes_[i];
    return product;
  }

  int count_ = 0;
  Index sizes_[OPSMITH_MAX_RANK];
  bool is_reduced_[OPSMITH_MAX_RANK];
};

template <typename Kind, typename T, typename To>
void reduce_runs(const CpuContext& ctx, Runs& runs, const T* x, To* out, Index divisor) {
  const Pass pass = runs.take_pass();
  if (runs.done()) return run_pass<Kind>(ctx, pass, x, out, divisor);
  const Scratch<Acc<T>> partial(ctx, pass.results());
  run_pass<Kind>(ctx, pass, x, partial.data(), /*divisor=*/1);
  reduce_runs<Kind, Acc<T>>(ctx, runs, partial.data(), out, divisor);
}

template <typename Kind, template <typename> typename Args, typename T>
void reduce(const CpuContext& ctx, const Args<T>& args) {
  if (args.x.size() == 0) {
    const auto none = Kind::kIsMean ? static_cast<Acc<T>>(__builtin_nan("")) : Acc<T>{0};
    for (Index i = 0; i < args.out.size(); ++i) args.out[i] = none;
    return;
  }
  Runs runs(args.x.shape(), args.kept);
  reduce_runs<Kind>(ctx, runs, args.x.data(), args.out.data(), args.count);
}

}  // namespace opsmith::kernels
