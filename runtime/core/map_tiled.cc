// An elementwise pass over operands of any layout, one cache-sized tile at a time.
//
// An operand that is not dense within a tile goes through a buffer, as does one that is summed.
#include <algorithm>
#include <array>
#include <span>

#include "core/arena.h"
#include "core/error.h"
#include "core/map.h"
#include "core/walk.h"

namespace opsmith {
namespace {

constexpr Index kTile = 1024;
// A row this long is worth a call of the loop; shorter ones are gathered, many to a tile.
constexpr Index kLongRow = 24;
constexpr Index kBufferBytes = kTile * 8;

enum class Access { kDense, kConstant, kEveryOther, kTable };

struct Operand {
  int slot;
  bool written;
  Index item;
  Access access;
  const Index* offsets;  // Where each element of a tile lies, unless it is dense or constant.
};

// What an input's buffer holds, so that a row broadcast over many tiles is gathered once.
struct Loaded {
  Index origin;
  Index count;
};

// Interleaved pairs are common, and a constant stride lets the compiler use shuffles.
template <typename T>
void gather(const Operand& operand, const T* __restrict source, Index count, T* __restrict target) {
  if (operand.access == Access::kConstant) {
    std::fill_n(target, kVectorBytes / sizeof(T), *source);
  } else if (operand.access == Access::kEveryOther) {
    for (Index i = 0; i < count; ++i) target[i] = source[2 * i];
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) target[i] = source[operand.offsets[i]];
  }
}

template <typename T>
void scatter(const Operand& operand, const T* __restrict source, Index count,
             T* __restrict target) {
  if (operand.access == Access::kEveryOther) {
#pragma GCC unroll 4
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
    const auto operands = std::span(map_.operands, map_.operand_count);
    int rank = 0;
    for (const auto& operand : operands)
      rank = std::max(rank, is_active(operand) ? operand.tensor->rank : 0);
    const std::span<Index> shape = arena_.allocate<Index>(rank);
    std::ranges::fill(shape, 1);
    for (const OpsmithMapOperand& operand : operands) {
      if (!is_active(operand)) continue;
      Index* dim = shape.data() + rank - operand.tensor->rank;
      for (const Index own : shape_of(*operand.tensor)) *dim = *dim == 1 ? own : *dim, ++dim;
    }
    return shape;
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
      operands_[count++] = {slot, role != kOpsmithRead, item_size(dtype_of(*tensor)),
                            Access::kDense, nullptr};
    }
    return tracks_ = tracks_.first(count);
  }

  void choose_tile() {
    const Span<Index> shape = walk_.shape();
    int cut = walk_.rank() - 1;
    if (shape[cut] < kLongRow) {
      for (; cut > 0 && inner_ * shape[cut] <= kTile / 2; --cut) inner_ *= shape[cut];
    }
    const Index step = std::min(shape[cut], kTile / inner_);
    walk_.set_tile(cut, step, step * inner_ * (map_.cost + 1) + 100);
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      choose_access(operands_[i], tracks_[i], cut, step);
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
    Index* offsets = arena_.allocate<Index>(step * inner_).data();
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
    const memory::Block buffers(memory::allocate(std::ssize(tracks_) * kBufferBytes));
    const auto buffer = [&](std::size_t i) {
      return static_cast<char*>(buffers.get()) + i * kBufferBytes;
    };
    std::array<OpsmithStream, kMaxOperands> streams;  // NOLINT(*-member-init)
    std::array<Loaded, kMaxOperands> loaded;          // NOLINT(*-member-init)
    for (int i = 0; i < map_.operand_count; ++i) {
      streams[i] = map_.operands[i].role == kOpsmithRead ? zero_stream() : OpsmithStream{};
      loaded[i] = {};
    }
    for (; !tiles.done(); tiles.next()) {
      const Index count = tiles.count() * inner_;
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        streams[operands_[i].slot] = open(i, tiles.origin(i), count, buffer(i), loaded[i]);
      }
      run_loop(map_, streams.data(), count, in_place_);
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        if (operands_[i].written) close(i, tiles, count, buffer(i));
      }
    }
  }

  OpsmithStream open(std::size_t i, Index origin, Index count, char* buffer, Loaded& loaded) const {
    const Operand& operand = operands_[i];
    if (tracks_[i].summed) return {buffer, -1, true};
    char* data = static_cast<char*>(tracks_[i].tensor->data) + origin * operand.item;
    if (operand.access == Access::kDense) return {data, -1, false};
    if (!operand.written && (loaded.origin != origin || loaded.count < count)) {
      visit_bits(operand.item, [&]<typename T>(T /*unused*/) {
        gather(operand, reinterpret_cast<const T*>(data), count, reinterpret_cast<T*>(buffer));
      });
      loaded = {origin, count};
    }
    return {buffer, operand.access == Access::kConstant ? 0 : -1, false};
  }

  void close(std::size_t i, const Walk::Tiles& tiles, Index count, const char* buffer) const {
    const Operand& operand = operands_[i];
    const Track& track = tracks_[i];
    if (track.summed) {
      double* totals = track.totals_of(tiles.part()) + tiles.origin(i);
      if (dtype_of(*track.tensor) == DType::kFloat64) {
        add_to_totals(operand, reinterpret_cast<const double*>(buffer), count, totals);
      } else {
        add_to_totals(operand, reinterpret_cast<const float*>(buffer), count, totals);
      }
    } else if (operand.access != Access::kDense) {
      visit_bits(operand.item, [&]<typename T>(T /*unused*/) {
        T* target = static_cast<T*>(track.tensor->data) + tiles.origin(i);
        scatter(operand, reinterpret_cast<const T*>(buffer), count, target);
      });
    }
  }

  const OpsmithMap& map_;
  Arena arena_;
  std::span<Track> tracks_;
  std::span<Operand> operands_;
  bool in_place_ = false;
  Index inner_ = 1;  // The elements of a tile for each index of its first dim.
  Span<Index> shape_;
  Walk walk_;
};

}  // namespace

void run_tiled(const OpsmithContext& context, const OpsmithMap& map) {
  TiledPass(context, map).run();
}

}  // namespace opsmith
