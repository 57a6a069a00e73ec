// A vectorised, threaded pass that works row by row, in cache.
//
// The body is written for one row, in vectors. The same code serves three arrangements, of which
// the host picks one: a row along the lanes; several short rows across them; and one step at a time
// of a row that threads share. See OpsmithRowRun.
#pragma once

#include "opsmith/elementwise.h"
#include "opsmith/reduction.h"

namespace opsmith::sdk {

// Scratch for a value that could also be computed again, as it is where the row is very long.
template <typename T>
Operand<T, kOpsmithScratch> cache(Index extent) {
  constexpr Index kLongest = (Index{1} << 20) / sizeof(T);
  return {nullptr, extent <= kLongest ? kOpsmithScratch : kOpsmithWrite, extent};
}

// One vector of a row.
template <int N>
struct At {
  Index index;
  simd::Vec<bool, N> live;  // The lanes that no other vector of the loop has counted.
  bool across;

  // The position of each lane in its row.
  template <typename V>
  V columns() const {
    using T = typename V::Element;
    return across ? V(static_cast<T>(index / N)) : simd::iota<T, N>() + V(static_cast<T>(index));
  }
};

template <int N>
class Row;

// One row of one operand.
template <typename T, int N, OpsmithMapRole kRole>
struct RowCursor {
  static constexpr bool kMaySum = kRole == kOpsmithSum && kIsFloat<T>;

  T* data;
  Index extent;
  bool wide;

  explicit operator bool() const { return data != nullptr; }

  auto load(const At<N>& at) const { return simd::load<N>(data + at.index); }

  template <typename V>
  void store(const At<N>& at, V values) const {
    if constexpr (kMaySum) {
      if (wide) return add_to(reinterpret_cast<Acc<T>*>(data) + at.index, values, at.live);
    }
    simd::store(data + at.index, values);
  }

  // For an operand with one element to a row.
  auto load(const Row<N>& row) const {
    return row.across() ? simd::load<N>(data) : simd::Vec<Acc<T>, N>(static_cast<Acc<T>>(*data));
  }

  template <typename V>
  void store(const Row<N>& row, V values) const {
    if (row.across()) return store(At<N>{0, row.live, true}, values);
    if constexpr (kMaySum) {
      if (wide) return void(*reinterpret_cast<Acc<T>*>(data) += simd::cast<Acc<T>>(values)[0]);
    }
    simd::store(data, values, 1);
  }

  // For a cache.
  template <typename V>
  void keep(const At<N>& at, V values) const {
    if (data != nullptr) simd::store(data + at.index, values);
  }

  template <typename Compute>
  auto recall(const At<N>& at, const Compute& compute) const {
    return data != nullptr ? load(at) : compute();
  }
};

template <int N>
class Row {
 public:
  // The lanes that hold a real row.
  simd::Vec<bool, N> live;

  Row(const OpsmithRowRun& run, Index rows_left)
      : live(run.across && rows_left < N ? lanes_between<N>(0, rows_left)
                                         : simd::Vec<bool, N>(true)),
        run_(run) {}

  bool across() const { return run_.across; }

  // Calls body(at) for each vector of a row of `extent` elements, then completes the reductions.
  template <typename Body, typename... Reductions>
  void loop(Index extent, const Body& body, Reductions&... reductions) {
    const int step = steps_++;
    if (run_.parts == 1 || step == run_.step) walk(extent, body, reductions...);
    (finish(step, extent, reductions), ...);
  }

  template <typename Body>
  void once(const Body& body) {
    const int step = steps_++;
    if (run_.parts == 1 || (step == run_.step && run_.part == 0)) body();
  }

  // The moves. Each fills a scratch row from rows in memory.

  void clear(auto target) {
    once([&] { __builtin_memset(target.data, 0, target.extent * width() * sizeof(*target.data)); });
  }

  void slice(auto target, auto source, Index start, Index step) {
    once(
        [&] { copy(target.data, 1, source.data + start * width(), step, target.extent, width()); });
  }

  void place(auto target, auto source, Index start, Index step) {
    once(
        [&] { copy(target.data + start * width(), step, source.data, 1, source.extent, width()); });
  }

  // `source` has the extent of `target`, or 1.
  void repeat(auto target, auto source) { slice(target, source, 0, source.extent == 1 ? 0 : 1); }

  void take(auto target, auto source, auto indices) {
    using T = std::remove_pointer_t<decltype(target.data)>;
    once([&] {
      each_index(indices, source.extent, [&](Index mine, Index picked) {
        target.data[mine] = static_cast<T>(source.data[picked]);
      });
    });
  }

  void scatter(auto target, auto source, auto indices) {
    once([&] {
      __builtin_memset(target.data, 0, target.extent * width() * sizeof(*target.data));
      each_index(indices, target.extent,
                 [&](Index mine, Index picked) { target.data[picked] += source.data[mine]; });
    });
  }

 private:
  static constexpr Index kBlock = 64 * Index{N};

  Index width() const { return run_.across ? N : 1; }

  template <typename Body, typename... Reductions>
  void walk(Index extent, const Body& body, Reductions&... reductions) const {
    Index next = 0;
    Index end = extent * width();
    if (run_.parts != 1) {
      // The last part takes the tail, along with the vector that the tail overlaps.
      const Index vectors = extent / N;
      next = vectors * run_.part / run_.parts * N;
      if (run_.part + 1 < run_.parts) end = vectors * (run_.part + 1) / run_.parts * N;
    }
    const Index whole = end / N * N;
    // The tail goes round the same loop, so that it gets the same code and the same bits.
    for (At<N> at{next, live, run_.across}; next < end;) {
      Index stop = next + kBlock < whole ? next + kBlock : whole;
      if (next == whole) {
        at.index = end < N ? 0 : end - N;
        at.live = lanes_between<N>(whole - at.index, end - at.index);
        stop = end;
      }
      do {
        body(at);
        at.index += N;
      } while (at.index < stop);
      next = stop;
      if (next < whole) (reductions.end_block(), ...);
    }
  }

  template <typename Reduction>
  void finish(int step, Index extent, Reduction& reduction) {
    using V = decltype(reduction.value);
    V result = reduction.lanes();
    if (!run_.across) result = V(Reduction::across_lanes(result));
    if (run_.parts != 1) {
      auto* partials = static_cast<char*>(run_.partials) + Index{8} * run_.parts * reductions_++;
      typename V::Element partial = result[0];
      if (step == run_.step)
        __builtin_memcpy(partials + Index{8} * run_.part, &partial, sizeof(partial));
      for (Index part = 0; part < run_.parts && step < run_.step; ++part) {
        __builtin_memcpy(&partial, partials + 8 * part, sizeof(partial));
        result = Reduction::combine(result, V(partial));
      }
    }
    reduction.finish(result, extent);
  }

  template <typename T, typename S>
  [[gnu::noinline]] static void copy(T* target, Index target_step, const S* source,
                                     Index source_step, Index count, Index width) {
    constexpr int kFull = simd::kLanes<T, S>;
    if (target_step == 1 && source_step == 1) width *= count, count = 1;
    for (Index i = 0; i < count;
         ++i, target += target_step * width, source += source_step * width) {
      Index j = 0;
      for (; j + kFull <= width; j += kFull) simd::store(target + j, simd::load<kFull>(source + j));
      for (; j < width; ++j) target[j] = static_cast<T>(source[j]);
    }
  }

  // An earlier pass has checked the indices, but those of an unwanted gradient read as zero.
  template <typename Indices, typename Body>
  void each_index(Indices indices, Index limit, const Body& body) const {
    for (Index i = 0; i < indices.extent * width(); ++i) {
      const auto index = static_cast<Index>(indices.data[i]);
      if (index >= 0 && index < limit) body(i, run_.across ? index * N + i % N : index);
    }
  }

  const OpsmithRowRun& run_;
  int steps_ = 0;
  int reductions_ = 0;
};

template <typename Body, int kOperands>
struct RowClosure {
  const Body& body;
  Index extents[kOperands];
};

template <int N, typename Body, typename... Cursors, int... kIndices>
[[gnu::flatten]] void row_loop(const RowClosure<Body, sizeof...(Cursors)>& closure,
                               const OpsmithRowRun& given,
                               simd::detail::Indices<kIndices...> /*unused*/) {
  // Local copies, so that the stores cannot seem to change them.
  const Body body = closure.body;
  const OpsmithRowRun run = given;
  OpsmithRowStream streams[] = {run.streams[kIndices]...};
  for (Index left = run.rows; left > 0; left -= run.across ? N : 1) {
    Row<N> row(run, left);
    body(row, Cursors{static_cast<decltype(Cursors::data)>(streams[kIndices].data),
                      closure.extents[kIndices], streams[kIndices].wide}...);
    (next_row(streams[kIndices].data, streams[kIndices].stride), ...);
  }
}

// Calls `body` with a Row, and a RowCursor for each operand, for every index of `shape`.
template <int N, typename Body, typename... T, OpsmithMapRole... kRoles>
void rows(const CpuContext& ctx, Span<Index> shape, RowCounts counts, int cost, const Body& body,
          Operand<T, kRoles>... operands) {
  using Closure = RowClosure<Body, sizeof...(T)>;
  const Closure closure{body, {(operands.extent == OPSMITH_PER_ROW ? 1 : operands.extent)...}};
  const OpsmithRowOperand list[] = {
      {operands.tensor, operands.role, static_cast<int>(kDType<T>), operands.extent}...};
  const auto run = [](const void* erased, const OpsmithRowRun* given) {
    row_loop<N, Body, RowCursor<T, N, kRoles>...>(*static_cast<const Closure*>(erased), *given,
                                                  simd::detail::MakeIndices<sizeof...(T)>{});
  };
  const OpsmithRows pass{
      run, &closure, list,         sizeof...(T),     shape.data(), static_cast<int>(shape.size()),
      N,   cost,     counts.steps, counts.reductions};
  if (ctx.raw().rows(&ctx.raw(), &pass) != 0) throw Reported{};
}

}  // namespace opsmith::sdk
