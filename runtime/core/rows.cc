#include "core/rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "core/arena.h"
#include "core/device_context.h"
#include "core/fault.h"
#include "core/row_buffer.h"
#include "core/thread_pool.h"
#include "core/walk.h"

namespace opsmith {
namespace {

// Rows of fewer vectors than this go across the lanes.
constexpr Index kShortRowVectors = 4;
// Float32 sums over rows move to float64 totals this often.
constexpr Index kMostRows = 64;
constexpr Index kBufferedElements = 4096;

struct Operand {
  int role;
  int track;  // -1 if it has no tensor to walk.
  Index item;
  RowBlock block;
  bool direct;
  Index offset;  // Of its buffer, in bytes; -1 if it is an output that nobody wants.
  Index bytes;
};

class RowPass {
 public:
  RowPass(const OpsmithContext& context, const OpsmithRows& rows)
      : context_(context), rows_(rows), walk_(context, {rows.shape, rows.rank}, find_tracks(), 1) {}

  void run() {
    const Index cost = longest_ * rows_.cost + 100;
    // With too few rows to go round, the threads share each one.
    const Index threads = context_.threads;
    const bool uneven = walk_.size() < 4 * threads && walk_.size() % threads != 0;
    if (uneven && !across_ && cost / rows_.steps >= 2 * kParallelWork) parts_ = context_.threads;

    for (Operand& operand : operands_) choose_direct(operand);
    const Index step = choose_step(cost);
    for (Operand& operand : operands_) place_buffer(operand, step);
    walk_.set_tile(walk_.rank() - 1, step, step * (across_ ? cost - 100 : cost) + 100);
    walk_.run([this](Walk::Tiles& tiles) { run_tiles(tiles); }, /*serial=*/parts_ > 1);
  }

 private:
  std::span<Track> find_tracks() {
    const auto given = std::span(rows_.operands, rows_.operand_count);
    for (const OpsmithRowOperand& operand : given) longest_ = std::max(longest_, operand.extent);
    across_ = longest_ < kShortRowVectors * rows_.lanes;
    const Index row_count = count_elements({rows_.shape, rows_.rank});

    tracks_ = arena_.allocate<Track>(given.size());
    operands_ = arena_.allocate<Operand>(given.size());
    int count = 0;
    for (std::size_t i = 0; i < given.size(); ++i) {
      const auto [tensor, role, dtype, extent] = given[i];
      const Index length = extent == OPSMITH_PER_ROW ? 1 : extent;
      const Index padded = extent == OPSMITH_PER_ROW ? 1 : std::max<Index>(length, rows_.lanes);
      const RowBlock block{
          0, length, 0, 0, rows_.lanes, across_, across_ ? length * rows_.lanes : padded};
      Operand& operand =
          operands_[i] = {role, -1, item_size(static_cast<DType>(dtype)), block, false, -1, 0};
      if (tensor == nullptr || tensor->data == nullptr) continue;

      const Index last = tensor->rank == 0 ? 1 : tensor->shape[tensor->rank - 1];
      const bool full = tensor->size == row_count * length && (tensor->size != 0 || last == length);
      enforce((last == length || last == 1) && (full || role != kOpsmithWrite), "a value of shape ",
              shape_of(*tensor), " does not fit rows of ", length);
      Track& track = tracks_[operand.track = count++];
      track.tensor = tensor;
      track.summed = role == kOpsmithSum && !full;
      const bool dense = track.summed || tensor->strides == nullptr;
      operand.block.stride = last == 1 ? 0 : dense ? 1 : tensor->strides[tensor->rank - 1];
      if (track.summed) operand.item = item_size(accumulator(static_cast<DType>(dtype)));
    }
    return tracks_ = tracks_.first(count);
  }

  // Whether the kernel can use the tensor's own memory.
  void choose_direct(Operand& operand) const {
    if (operand.track < 0) return;
    const Track& track = tracks_[operand.track];
    RowBlock& block = operand.block;
    block.row_stride = track.strides[walk_.rank() - 1];
    // An update in place waits in a buffer, since a later loop may read the old row.
    const bool in_place =
        operand.role != kOpsmithRead && std::ranges::any_of(operands_, [&](const Operand& other) {
          return other.role == kOpsmithRead && other.track >= 0 &&
                 tracks_[other.track].tensor->data == track.tensor->data;
        });
    operand.direct = !across_ && !track.summed && !in_place && block.pitch == block.extent &&
                     (block.stride == 1 || block.extent == 1);
  }

  // How many rows one call of the body does.
  Index choose_step(Index cost) const {
    if (parts_ > 1) return 1;
    const Index available = walk_.shape().back();
    Index buffered = 1;
    for (const Operand& operand : operands_) {
      if (!operand.direct && operand.block.row_stride != 0)
        buffered = std::max(buffered, operand.block.extent);
    }
    if (across_) {
      const Index groups =
          std::clamp<Index>(kBufferedElements / 2 / buffered / rows_.lanes, 1, kMostRows);
      return std::min(groups * rows_.lanes, available);
    }
    const Index shared = walk_.size() * cost < kParallelWork
                             ? available
                             : walk_.size() / (Index{4} * context_.threads);
    return std::max<Index>(std::min({kMostRows, kBufferedElements / buffered, shared, available}),
                           1);
  }

  void place_buffer(Operand& operand, Index step) {
    const bool unwanted =
        operand.track < 0 && (operand.role == kOpsmithWrite || operand.role == kOpsmithSum);
    if (operand.direct || unwanted) return;
    const Index each = across_ ? rows_.lanes : 1;
    const Index count = operand.block.row_stride == 0 ? 1 : (step + each - 1) / each;
    operand.offset = buffer_bytes_;
    operand.bytes = count * operand.block.pitch * operand.item;
    buffer_bytes_ += (operand.bytes + 63) / 64 * 64;
  }

  void run_tiles(Walk::Tiles& tiles) const {
    const memory::Block memory(
        memory::allocate(buffer_bytes_ + Index{8} * parts_ * rows_.reductions));
    auto* buffers = static_cast<char*>(memory.get());
    std::array<OpsmithRowStream, kMaxOperands> streams;
    std::array<const void*, kMaxOperands> loaded;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      const RowBlock& block = operand.block;
      const Index stride = operand.direct || block.row_stride == 0 ? block.row_stride : block.pitch;
      streams[i] = {operand.offset < 0 ? nullptr : buffers + operand.offset, stride * operand.item,
                    operand.track >= 0 && tracks_[operand.track].summed};
      loaded[i] = nullptr;
      // Scratch is cleared too, where its padding may be read.
      const bool is_read =
          operand.role == kOpsmithRead || block.pitch != block.extent || parts_ > 1;
      if (operand.track < 0 && operand.offset >= 0 && is_read)
        std::memset(streams[i].data, 0, operand.bytes);
    }
    for (; !tiles.done(); tiles.next()) {
      for (std::size_t i = 0; i < operands_.size(); ++i)
        open(operands_[i], tiles, streams[i], loaded[i]);
      run_body({streams.data(), tiles.count(), across_, 0, 0, parts_, buffers + buffer_bytes_});
      for (std::size_t i = 0; i < operands_.size(); ++i) close(operands_[i], tiles, streams[i]);
    }
  }

  void run_body(OpsmithRowRun run) const {
    if (parts_ == 1) return rows_.body(rows_.closure, &run);
    for (; run.step < rows_.steps; ++run.step) {
      parallel_for(context_, parts_, kParallelWork, [&](Index begin, Index end) {
        OpsmithRowRun mine = run;
        for (mine.part = static_cast<int>(begin); mine.part < end; ++mine.part)
          rows_.body(rows_.closure, &mine);
      });
    }
  }

  char* address(const Operand& operand, const Walk::Tiles& tiles) const {
    return static_cast<char*>(tracks_[operand.track].tensor->data) +
           tiles.origin(operand.track) * operand.item;
  }

  // The rows of a tile that the buffer holds: only one, or one group, if they are all the same.
  RowBlock buffered_rows(const Operand& operand, const Walk::Tiles& tiles) const {
    RowBlock block = operand.block;
    block.rows = block.row_stride != 0 ? tiles.count()
                                       : std::min<Index>(tiles.count(), across_ ? rows_.lanes : 1);
    return block;
  }

  void open(const Operand& operand, const Walk::Tiles& tiles, OpsmithRowStream& stream,
            const void*& loaded) const {
    if (operand.track < 0) return;
    if (stream.wide) return void(std::memset(stream.data, 0, operand.bytes));
    char* data = address(operand, tiles);
    if (operand.direct) {
      stream.data = data;
    } else if (operand.role == kOpsmithRead && (loaded != data || operand.block.row_stride != 0)) {
      gather_rows(buffered_rows(operand, tiles), operand.item, data, stream.data);
      loaded = data;
    }
  }

  void close(const Operand& operand, const Walk::Tiles& tiles,
             const OpsmithRowStream& stream) const {
    if (operand.track < 0 || operand.direct || operand.role == kOpsmithRead) return;
    if (stream.wide) {
      double* totals = tracks_[operand.track].totals_of(tiles.part()) + tiles.origin(operand.track);
      add_rows(buffered_rows(operand, tiles), operand.item, stream.data, totals);
    } else {
      scatter_rows(buffered_rows(operand, tiles), operand.item, stream.data,
                   address(operand, tiles));
    }
  }

  const OpsmithContext& context_;
  const OpsmithRows& rows_;
  Arena arena_;
  std::span<Track> tracks_;
  std::span<Operand> operands_;
  Index longest_ = 1;
  bool across_ = false;
  int parts_ = 1;
  Index buffer_bytes_ = 0;
  Walk walk_;
};

}  // namespace

int run_rows(const OpsmithContext* context, const OpsmithRows* rows) noexcept {
  return serve(*context, [&] {
    check_operand_count(rows->operand_count);
    RowPass(*context, *rows).run();
  });
}

}  // namespace opsmith
