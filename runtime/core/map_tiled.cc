// An elementwise pass over operands of any layout, one cache-sized tile at a time.
//
// An operand that is not dense within a tile goes through a buffer, as does one that is summed.
#include <algorithm>
#include <array>
#include <span>

#include "core/arena.h"
#include "core/error.h"
#include "core/map.h"
#include "core/shuffles.h"
#include "core/walk.h"

namespace opsmith {
namespace {

constexpr Index kTile = 1024;
// A row this long is worth a call of the loop; shorter ones are gathered, many to a tile.
constexpr Index kLongRow = 24;
// Where no buffer has to hold more than one row, a tile may be this many rows of this length.
constexpr Index kMostRows = 32;
constexpr Index kLongestRow = 8192;

// How the elements of one row of a tile lie.
enum class Access { kDense, kConstant, kEveryOther, kTable };

struct Operand {
  int slot;
  bool written;
  Index item;
  Access access;
  const Index* offsets;  // For kTable.
  Index row_stride;
  // Two operands that take turns in memory, as the halves of complex numbers do, move together.
  // The first has one more than the index of the second here; the second has -1, and all others 0.
  int partner;
};

// What an input's buffer holds, so that a row broadcast over many tiles is gathered once.
struct Loaded {
  Index origin;
  Index count;
};

struct Tile {
  Index rows;
  Index count;
};

template <typename T>
void gather(const Operand& operand, const T* __restrict source, Index count, T* target, T* second) {
  if (operand.access == Access::kConstant) {
    std::fill_n(target, kVectorBytes / sizeof(T), *source);
  } else if (operand.partner != 0) {
    split_pairs(source, count, target, second);
  } else if (operand.access == Access::kEveryOther) {
    for (Index i = 0; i < count; ++i) target[i] = source[2 * i];
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) target[i] = source[operand.offsets[i]];
  }
}

template <typename T>
void scatter(const Operand& operand, const T* source, const T* second, Index count,
             T* __restrict target) {
  if (operand.partner != 0) {
    join_pairs(source, second, count, target);
  } else if (operand.access == Access::kEveryOther) {
    for (Index i = 0; i < count; ++i) target[2 * i] = source[i];
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) target[operand.offsets[i]] = source[i];
  }
}

template <typename T>
void add_to_totals(const Operand& operand, const T* values, Index count, double* totals) {
  if (operand.access == Access::kDense) {
    add_each(values, count, totals);
  } else if (operand.access == Access::kConstant) {
    *totals += add_up(values, count);
  } else {
    for (Index i = 0; i < count; ++i) totals[operand.offsets[i]] += values[i];
  }
}

class TiledPass {
 public:
  TiledPass(const OpsmithContext& context, const OpsmithMap& map)
      : map_(map), shape_(broadcast_shape()), walk_(context, shape_, find_tracks(), 0) {}

  void run() {
    if (walk_.size() != 0) choose_tile();
    walk_.run([this](Walk::Tiles& tiles) { run_tiles(tiles); });
  }

 private:
  Span<Index> broadcast_shape() {
    Broadcast shape;
    for (const OpsmithMapOperand& operand : std::span(map_.operands, map_.operand_count)) {
      if (is_active(operand)) shape.include(shape_of(*operand.tensor));
    }
    return {arena_.copy(shape.dims().data(), shape.dims().size()), shape.dims().size()};
  }

  std::span<Track> find_tracks() {
    tracks_ = arena_.allocate<Track>(map_.operand_count);
    operands_ = arena_.allocate<Operand>(map_.operand_count);
    const Index size = count_elements(shape_);
    std::size_t count = 0;
    for (int slot = 0; slot < map_.operand_count; ++slot) {
      const auto [tensor, role] = map_.operands[slot];
      if (!is_active(map_.operands[slot]) || role == kOpsmithSpan) continue;
      enforce(role != kOpsmithWrite || tensor->size == size, "an output of shape ",
              shape_of(*tensor), " is smaller than what the formula computes");
      for (const Track& earlier : tracks_.first(count)) {
        in_place_ = in_place_ || (role != kOpsmithRead && earlier.tensor->data == tensor->data);
      }
      tracks_[count].tensor = tensor;
      tracks_[count].summed = role == kOpsmithSum && tensor->size != size;
      operands_[count++] = {
          slot, role != kOpsmithRead, item_size(dtype_of(*tensor)), Access::kDense, nullptr, 0, 0};
    }
    return tracks_ = tracks_.first(count);
  }

  // A tile is a piece of one long row; several whole rows; or many short ones, taken as one.
  void choose_tile() {
    const Span<Index> shape = walk_.shape();
    int cut = walk_.rank() - 1;
    const bool unbuffered =
        cut > 0 && std::ranges::all_of(tracks_, [&](const Track& track) {
          return track.strides[cut - 1] == 0 || (!track.summed && (track.strides[cut] | 1) == 1);
        });
    const bool repeats = unbuffered && !in_place_ && shape[cut - 1] >= kMostRows / 2 &&
                         std::ranges::any_of(tracks_, [this](const Track& track) {
                           return is_repeated_in_tiles(track);
                         });
    const Index shortest =
        repeats ? std::clamp<Index>(map_.lanes, kLongRow / 2, kLongRow) : kLongRow;
    by_rows_ =
        cut > 0 && shape[cut] >= shortest && shape[cut] <= (unbuffered ? kLongestRow : kTile / 2);
    if (by_rows_) inner_ = shape[cut--];
    if (shape.back() < shortest) {
      for (; cut > 0 && inner_ * shape[cut] <= kTile / 2; --cut) inner_ *= shape[cut];
    }
    Index step = kTile / inner_;
    if (by_rows_ && unbuffered) step = std::clamp<Index>(walk_.size() / inner_ / 16, 1, kMostRows);
    step = std::min(step, shape[cut]);
    // Buffers a multiple of 4 KiB apart would compete for the same sets of the cache.
    buffer_bytes_ = (std::max(inner_, kTile) + 7) / 8 * 64 + 9 * Index{64};
    walk_.set_tile(cut, step, step * inner_ * (map_.cost + 1) + 100);
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      choose_access(operands_[i], tracks_[i], by_rows_ ? cut + 1 : cut, by_rows_ ? inner_ : step);
      operands_[i].row_stride = by_rows_ ? tracks_[i].strides[cut] : 0;
    }
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      for (std::size_t j = 0; j < tracks_.size(); ++j) pair_up(i, j);
    }
  }

  // Whether each tile of gathered rows would need its own copies of a few of the track's elements.
  bool is_repeated_in_tiles(const Track& track) const {
    const Span<Index> shape = walk_.shape();
    const int last = walk_.rank() - 1;
    if (track.strides[last - 1] != 0) return track.strides[last] == 0;
    return last > 1 && track.strides[last - 2] != 0 && shape[last - 1] * shape[last] <= 2 * kTile;
  }

  void pair_up(std::size_t i, std::size_t j) {
    Operand& first = operands_[i];
    Operand& second = operands_[j];
    if (first.access == Access::kEveryOther && first.partner == 0 && second.partner == 0 &&
        first.written == second.written && first.item == second.item && !tracks_[j].summed &&
        static_cast<char*>(tracks_[i].tensor->data) + first.item == tracks_[j].tensor->data &&
        std::equal(&tracks_[i].strides[0], &tracks_[i].strides[0] + walk_.rank(),
                   &tracks_[j].strides[0])) {
      first.partner = static_cast<int>(j) + 1;
      second.partner = -1;
    }
  }

  void choose_access(Operand& operand, const Track& track, int cut, Index step) {
    const Span<Index> shape = walk_.shape();
    const auto is_dense_times = [&](Index factor) {
      for (int axis = walk_.rank() - 1; axis >= cut; factor *= shape[axis--]) {
        if (track.strides[axis] != factor && shape[axis] != 1) return false;
      }
      return true;
    };
    if (is_dense_times(1)) return;
    operand.access = is_dense_times(0)                    ? Access::kConstant
                     : is_dense_times(2) && !track.summed ? Access::kEveryOther
                                                          : Access::kTable;
    if (operand.access != Access::kTable) return;
    Index* offsets = arena_.allocate<Index>(by_rows_ ? step : step * inner_).data();
    offsets[0] = 0;
    Index filled = 1;
    for (int axis = walk_.rank() - 1; axis >= cut; --axis) {
      const Index end = filled * (axis == cut ? step : shape[axis]);
      for (Index i = filled; i < end; ++i) offsets[i] = offsets[i - filled] + track.strides[axis];
      filled = end;
    }
    operand.offsets = offsets;
  }

  void run_tiles(Walk::Tiles& tiles) const {
    const memory::Block memory(memory::allocate(std::ssize(tracks_) * buffer_bytes_));
    auto* buffers = static_cast<char*>(memory.get());
    std::array<OpsmithStream, kMaxOperands> streams;
    std::array<Loaded, kMaxOperands> loaded;
    for (int i = 0; i < map_.operand_count; ++i) {
      streams[i] = map_.operands[i].role == kOpsmithRead ? zero_stream() : OpsmithStream{};
      loaded[i] = {};
    }
    for (std::size_t i = 0; i < tracks_.size(); ++i)
      streams[operands_[i].slot] = stream(i, buffers);
    for (; !tiles.done(); tiles.next()) {
      const Tile tile = by_rows_ ? Tile{tiles.count(), inner_} : Tile{1, tiles.count() * inner_};
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        if (is_direct(i)) {
          streams[operands_[i].slot].data = address(i, tiles);
        } else if (adds_rows(i)) {
          std::fill_n(buffers + i * buffer_bytes_, inner_ * streams[operands_[i].slot].item, 0);
        } else if (!operands_[i].written) {
          load(i, tiles, tile, buffers, loaded[i]);
        }
      }
      run_loop(map_, streams.data(), tile.count, tile.rows, in_place_);
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        if (operands_[i].written && !is_direct(i)) store(i, tiles, tile, buffers);
      }
    }
  }

  bool is_direct(std::size_t i) const {
    return operands_[i].access == Access::kDense && !tracks_[i].summed;
  }

  // Whether the loop itself adds up the rows of a tile, in one row of the buffer.
  bool adds_rows(std::size_t i) const {
    return by_rows_ && tracks_[i].summed && operands_[i].row_stride == 0;
  }

  char* address(std::size_t i, const Walk::Tiles& tiles) const {
    return static_cast<char*>(tracks_[i].tensor->data) + tiles.origin(i) * operands_[i].item;
  }

  OpsmithStream stream(std::size_t i, char* buffers) const {
    const Operand& operand = operands_[i];
    char* buffer = buffers + i * buffer_bytes_;
    const DType dtype = dtype_of(*tracks_[i].tensor);
    const auto item = static_cast<int>(item_size(tracks_[i].summed ? accumulator(dtype) : dtype));
    if (tracks_[i].summed) return {buffer, -1, adds_rows(i) ? 0 : inner_ * item, item, true};
    if (is_direct(i)) return {nullptr, -1, operand.row_stride * item, item, false};
    const Index stride = operand.row_stride == 0 ? 0 : pitch(operand) * item;
    if (operand.access == Access::kConstant) return {buffer, 0, stride, 0, false};
    return {buffer, -1, stride, item, false};
  }

  // The elements from one row of a buffer to the next.
  Index pitch(const Operand& operand) const {
    return operand.access == Access::kConstant ? kVectorBytes / operand.item : inner_;
  }

  // Calls move(tensor row, buffer row, the partner's buffer row) for each row.
  template <typename Move>
  void each_row(std::size_t i, const Walk::Tiles& tiles, Index rows, char* buffers,
                const Move& move) const {
    const Operand& operand = operands_[i];
    if (operand.partner < 0) return;
    visit_bits(operand.item, [&]<typename T>(T /*unused*/) {
      auto* tensor = reinterpret_cast<T*>(address(i, tiles));
      auto* own = reinterpret_cast<T*>(buffers + i * buffer_bytes_);
      auto* other =
          reinterpret_cast<T*>(buffers + std::max(operand.partner - 1, 0) * buffer_bytes_);
      for (Index row = 0, step = pitch(operand); row < rows; ++row) {
        move(tensor + row * operand.row_stride, own + row * step, other + row * step);
      }
    });
  }

  void load(std::size_t i, const Walk::Tiles& tiles, Tile tile, char* buffers,
            Loaded& loaded) const {
    const Operand& operand = operands_[i];
    const Index rows = operand.row_stride == 0 ? 1 : tile.rows;
    if (loaded.origin == tiles.origin(i) && loaded.count >= rows * tile.count) return;
    loaded = {tiles.origin(i), rows * tile.count};
    each_row(i, tiles, rows, buffers, [&](const auto* tensor, auto* own, auto* other) {
      gather(operand, tensor, tile.count, own, other);
    });
  }

  void store(std::size_t i, const Walk::Tiles& tiles, Tile tile, char* buffers) const {
    const Operand& operand = operands_[i];
    const Track& track = tracks_[i];
    if (!track.summed) {
      return each_row(i, tiles, tile.rows, buffers,
                      [&](auto* tensor, const auto* own, const auto* other) {
                        scatter(operand, own, other, tile.count, tensor);
                      });
    }
    const auto add = [&](const auto* values) {
      double* totals = track.totals_of(tiles.part()) + tiles.origin(i);
      for (Index row = 0; row < (adds_rows(i) ? 1 : tile.rows); ++row) {
        add_to_totals(operand, values + row * inner_, tile.count,
                      totals + row * operand.row_stride);
      }
    };
    const char* buffer = buffers + i * buffer_bytes_;
    dtype_of(*track.tensor) == DType::kFloat64 ? add(reinterpret_cast<const double*>(buffer))
                                               : add(reinterpret_cast<const float*>(buffer));
  }

  const OpsmithMap& map_;
  Arena arena_;
  std::span<Track> tracks_;
  std::span<Operand> operands_;
  bool in_place_ = false;
  bool by_rows_ = false;
  Index buffer_bytes_ = 0;
  Index inner_ = 1;  // The elements of a tile for each index of its first dim.
  Span<Index> shape_;
  Walk walk_;
};

}  // namespace

void run_tiled(const OpsmithContext& context, const OpsmithMap& map) {
  TiledPass(context, map).run();
}

}  // namespace opsmith
