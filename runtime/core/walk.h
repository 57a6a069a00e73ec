// Walks tensors that broadcast to one shape, a tile at a time, on several threads.
#pragma once

#include <array>
#include <span>

#include "core/allocator.h"
#include "core/error.h"
#include "core/layout.h"

namespace opsmith {

// A pass keeps the state of its operands on the stack.
inline constexpr int kMaxOperands = 256;

inline void check_operand_count(int count) {
  if (count <= kMaxOperands) return;
  fail("one loop of the formula uses ", count, " tensors and slices, but the limit is ",
       kMaxOperands, "; split it into several ops");
}

using Dims = std::array<Index, OPSMITH_MAX_RANK>;

// One tensor of a walk.
struct Track {
  const OpsmithTensor* tensor;
  // Whether it gets the sum over the dims along which it is broadcast. Its offsets are then into
  // float64 totals, which are dense.
  bool summed;
  Dims strides;  // Along each dim of the walk.
  double* totals;
  Index copies;  // Of the totals: one, or one for each thread.

  double* totals_of(Index part) const { return totals + part % copies * padded_size(); }
  Index padded_size() const { return (tensor->size + 7) / 8 * 8; }
};

class Walk {
 public:
  // The last `inner` axes of each tensor are not walked. Dims of 1 are dropped, and neighbours that
  // every tensor walks as one are joined.
  Walk(const OpsmithContext& context, Span<Index> shape, std::span<Track> tracks, int inner);

  Index size() const { return size_; }
  int rank() const { return rank_; }
  Span<Index> shape() const { return {shape_.data(), rank_}; }

  // A tile is `step` indices of the dim `cut`, with all of the dims after it. `cost` is its work.
  void set_tile(int cut, Index step, Index cost);

  // The tiles that one thread does, in order.
  class Tiles {
   public:
    Tiles(const Walk& walk, Index begin, Index end, Index part);

    bool done() const { return left_ == 0; }
    Index part() const { return part_; }
    // Indices of the cut dim: fewer than `step` in the last tile.
    Index count() const {
      return std::min(walk_.step_, walk_.shape_[walk_.cut_] - at_[walk_.cut_] * walk_.step_);
    }
    Index origin(std::size_t track) const { return origins_[track]; }

    void next() {
      --left_;
      for (int depth = walk_.cut_; depth >= 0; --depth) {
        const int axis = walk_.axis_at(depth);
        const bool wraps = at_[axis] + 1 == walk_.grid_[axis];
        move(axis, wraps ? -at_[axis] : 1);
        if (!wraps) break;
      }
    }

   private:
    void move(int axis, Index by) {
      at_[axis] += by;
      if (axis == walk_.cut_) by *= walk_.step_;
      for (std::size_t i = 0; i < walk_.tracks_.size(); ++i) {
        origins_[i] += by * walk_.tracks_[i].strides[axis];
      }
    }

    const Walk& walk_;
    Index left_;
    Index part_;
    Dims at_{};
    std::array<Index, kMaxOperands> origins_;
  };

  // Calls body(tiles) on each thread, or if `serial`, on this one; then writes the sums. Their
  // bits depend only on the number of threads.
  template <typename Body>
  void run(const Body& body, bool serial = false) {
    run([](const void* closure, Tiles& tiles) { (*static_cast<const Body*>(closure))(tiles); },
        &body, serial);
  }

 private:
  void run(void (*body)(const void*, Tiles&), const void* closure, bool serial);
  void choose_split(Index threads);
  memory::Block make_totals();
  void store_totals(const Track& track) const;

  // The axis of the grid that is `depth` loops deep: the split one is outermost.
  int axis_at(int depth) const { return depth == 0 ? split_ : depth <= split_ ? depth - 1 : depth; }

  const OpsmithContext& context_;
  std::span<Track> tracks_;
  Dims shape_{};
  Index size_;
  int rank_ = 0;
  int cut_ = 0;
  Index step_ = 1;
  Index cost_ = 1;
  Dims grid_{};
  Index tiles_ = 0;
  int split_ = 0;
  Index parts_ = 0;  // 0 if nothing is summed, so that any thread may take any tile.
};

// totals[i] += values[i], and the sum of them all.
template <typename T>
void add_each(const T* values, Index count, double* totals);
template <typename T>
double add_up(const T* values, Index count);

}  // namespace opsmith
