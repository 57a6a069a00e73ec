#include "shape/move.h"

#include "common/bytes.h"

namespace opsmith::kernels {
namespace {

using Axis = CopyPlan::Axis;

// A block of two axes that stays in cache. The target is nearest along the columns.
struct Tile {
  const char* from;
  char* to;
  Axis rows;
  Axis cols;
};

void copy_runs(const Tile& tile) {
  const auto [from, to, rows, cols] = tile;
  for (Index r = 0; r < rows.size; ++r) {
    copy_bytes(to + r * rows.to, from + r * rows.from, cols.size * cols.to);
  }
}

template <int kItem>
void copy_items(const Tile& tile) {
  // The longer axis makes the better inner loop, since the tile is in cache either way.
  const bool by_rows = tile.cols.size >= least(tile.rows.size, 8);
  const Axis outer = by_rows ? tile.rows : tile.cols;
  const Axis inner = by_rows ? tile.cols : tile.rows;
  for (Index i = 0; i < outer.size; ++i) {
    const char* from = tile.from + i * outer.from;
    char* to = tile.to + i * outer.to;
#pragma GCC unroll 4
    for (Index j = 0; j < inner.size; ++j, from += inner.from, to += inner.to) {
      __builtin_memcpy(to, from, kItem);
    }
  }
}

// Transposes N by N elements in registers: zipping the halves together, once for each bit of N.
template <typename Word, int N>
OPSMITH_INLINE void transpose_square(const char* from, Index from_pitch, char* to, Index to_pitch) {
  using Row [[gnu::vector_size(N * sizeof(Word))]] = Word;
  Row rows[N];
  unroll<N>([&](Index i) { __builtin_memcpy(&rows[i], from + i * from_pitch, sizeof(Row)); });
  const auto zipped = []<int kHalf, int... Is>(Row a, Row b, simd::detail::Indices<Is...>) {
    return Row(__builtin_shufflevector(a, b, zipped_lane<N, kHalf>(Is)...));
  };
  unroll<__builtin_ctz(N)>([&](Index /*round*/) {
    Row next[N];
    unroll<N / 2>([&](Index i) {
      constexpr simd::detail::MakeIndices<N> kAll;
      next[2 * i] = zipped.template operator()<0>(rows[i], rows[i + N / 2], kAll);
      next[2 * i + 1] = zipped.template operator()<1>(rows[i], rows[i + N / 2], kAll);
    });
    unroll<N>([&](Index i) { rows[i] = next[i]; });
  });
  unroll<N>([&](Index i) { __builtin_memcpy(to + i * to_pitch, &rows[i], sizeof(Row)); });
}

// For a source that is dense along the rows. The last square of each axis may overlap another.
template <typename Word, int N = least(16, simd::kVectorBytes / sizeof(Word))>
[[gnu::flatten]] void transpose_tile(const Tile& tile) {
  const auto [from, to, rows, cols] = tile;
  if (rows.size < N || cols.size < N) {
    if constexpr (N > 4) return transpose_tile<Word, N / 2>(tile);
    return copy_items<sizeof(Word)>(tile);
  }
  for (Index row = 0; row < rows.size; row += N) {
    const Index r = least(row, rows.size - N);
    for (Index col = 0; col < cols.size; col += N) {
      const Index c = least(col, cols.size - N);
      const char* square = from + r * rows.from + c * cols.from;
      // These are more streams than the CPU's own prefetcher follows.
      unroll<N>(
          [&, pitch = cols.from](Index i) { __builtin_prefetch(square + i * pitch + 64, 0, 2); });
      transpose_square<Word, N>(square, cols.from, to + r * rows.to + c * cols.to, rows.to);
    }
  }
}

using TileFunction = void (*)(const Tile&);

template <typename Word>
TileFunction choose_for(const Axis& rows, const Axis& cols) {
  constexpr Index kItem = sizeof(Word);
  if (cols.to == kItem && cols.from == kItem) return copy_runs;
  return cols.to == kItem && rows.from == kItem ? transpose_tile<Word> : copy_items<kItem>;
}

TileFunction choose(Index item, const Axis& rows, const Axis& cols) {
  return item == 1   ? choose_for<std::uint8_t>(rows, cols)
         : item == 2 ? choose_for<std::uint16_t>(rows, cols)
         : item == 4 ? choose_for<std::uint32_t>(rows, cols)
                     : choose_for<std::uint64_t>(rows, cols);
}

constexpr Index kTileBytes = 16384;

// A run of two, four or eight bytes that is dense on both sides moves as one element.
void widen_items(CopyPlan& plan) {
  if (plan.rank == 0) return;
  const Axis last = plan.axes[plan.rank - 1];
  const Index run = last.size * plan.item;
  if (last.from != plan.item || last.to != plan.item || 8 % run != 0) return;
  plan.item = run;
  plan.size /= last.size;
  --plan.rank;
}

// The axis that shares a tile with the last one.
Index choose_rows(const CopyPlan& plan) {
  const Index last = plan.rank - 1;
  const Index best = plan.transposed_axis() >= 0 ? plan.transposed_axis() : last - 1;
  if (plan.axes[best].size * plan.axes[last].size >= 64) return best;
  // So small a plane is not worth a call.
  for (Index axis = last; axis-- > 0;) {
    if (plan.axes[axis].size >= 16) return axis;
  }
  return best;
}

template <bool kJoins>
void move_parts(const CpuContext& ctx, const Joined& joined) {
  if (joined.rows == 0 || joined.pitch == 0) return;
  // A tile is a few whole rows of the whole, or a piece of one long row.
  constexpr Index kBytes = 4 * kTileBytes;
  const Index height = least(joined.rows, most(1, kTileBytes / joined.pitch));
  const Index across = ceil_div(joined.pitch, kBytes);
  const Index tiles = ceil_div(joined.rows, height) * across;
  const Index cost = height * (least(joined.pitch, kBytes) / 4 + 8 * joined.count / across);
  ctx.parallel_for(tiles, cost, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end;) {
      const Index row = tile / across * height;
      const Index pieces = least(end - tile, across - tile % across);
      const Index low = tile % across * kBytes;
      const Index high = low + pieces * kBytes;
      tile += pieces;
      Index start = 0;
      for (Index i = 0; i < joined.count && start < high; ++i) {
        const Index width = joined.width(i);
        const Index first = most(low, start);
        const Index bytes = least(high, start + width) - first;
        if (bytes > 0 && joined.data(i) != nullptr) {
          char* own = joined.data(i) + row * width + (first - start);
          char* whole = joined.whole + row * joined.pitch + first;
          const Index count = least(height, joined.rows - row);
          const Axis rows =
              kJoins ? Axis{count, width, joined.pitch} : Axis{count, joined.pitch, width};
          const Index item = 8 % bytes == 0 ? bytes : 1;
          const Tile moved{
              kJoins ? own : whole, kJoins ? whole : own, rows, {bytes / item, item, item}};
          item == 4 ? copy_items<4>(moved) : item == 8 ? copy_items<8>(moved) : copy_runs(moved);
        }
        start += width;
      }
    }
  });
}

}  // namespace

void copy(const CpuContext& ctx, const Strided& source, const Strided& target) {
  CopyPlan plan(source, target);
  if (plan.size == 0) return;
  widen_items(plan);
  plan.pad_to(2);
  const Index last = plan.rank - 1;
  const Index row_axis = choose_rows(plan);
  const Axis rows = plan.axes[row_axis];
  const Axis cols = plan.axes[last];
  const TileFunction run = choose(plan.item, rows, cols);

  const Index area = kTileBytes / plan.item;
  const bool transposes = row_axis == plan.transposed_axis();
  const Index width =
      least(cols.size, transposes ? most(64, area / rows.size / 16 * 16) : 4 * area);
  const Index height =
      least(rows.size, transposes ? most(128, area / width / 16 * 16) : most(1, area / width));
  // From here on, those two axes count tiles.
  const Index rank = plan.rank;
  Axis* axes = plan.axes;
  axes[row_axis] = {ceil_div(rows.size, height), height * rows.from, height * rows.to};
  axes[last] = {ceil_div(cols.size, width), width * cols.from, width * cols.to};
  Index tiles = 1;
  for (Index axis = 0; axis < rank; ++axis) tiles *= axes[axis].size;

  const Index cost = 50 + height * (run == copy_runs ? copy_cost(width * plan.item) : 2 * width);
  ctx.parallel_for(tiles, cost, [&](Index begin, Index end) {
    Index at[OPSMITH_MAX_RANK];
    Index from = 0;
    Index to = 0;
    for (Index axis = rank, left = begin; axis-- > 0; left /= axes[axis].size) {
      at[axis] = left % axes[axis].size;
      from += at[axis] * axes[axis].from;
      to += at[axis] * axes[axis].to;
    }
    for (Index tile = begin; tile < end; ++tile) {
      run({plan.from + from,
           plan.to + to,
           {least(height, rows.size - at[row_axis] * height), rows.from, rows.to},
           {least(width, cols.size - at[last] * width), cols.from, cols.to}});
      for (Index axis = rank; axis-- > 0;) {
        const Index step = at[axis] + 1 < axes[axis].size ? 1 : -at[axis];
        at[axis] += step;
        from += step * axes[axis].from;
        to += step * axes[axis].to;
        if (step == 1) break;
      }
    }
  });
}

void clear(const CpuContext& ctx, void* data, Index bytes) {
  ctx.parallel_for(ceil_div(bytes, kTileBytes), kTileBytes / 8, [&](Index begin, Index end) {
    const Index first = begin * kTileBytes;
    clear_run(static_cast<char*>(data) + first, least(end * kTileBytes, bytes) - first);
  });
}

void join(const CpuContext& ctx, const Joined& joined) { move_parts<true>(ctx, joined); }

void part(const CpuContext& ctx, const Joined& joined) { move_parts<false>(ctx, joined); }

}  // namespace opsmith::kernels
