#include "core/map.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/device_context.h"
#include "core/fault.h"
#include "core/layout.h"
#include "core/thread_pool.h"
#include "core/walk.h"

namespace opsmith {
namespace {

// Threads share out whole blocks, so that they never write to the same cache line.
constexpr Index kBlock = 256;

struct alignas(64) Vector {
  std::array<char, kVectorBytes> bytes;
};

Index stream_item(const OpsmithMapOperand& operand, const OpsmithStream& stream) {
  const DType dtype = dtype_of(*operand.tensor);
  return item_size(stream.wide ? accumulator(dtype) : dtype);
}

template <typename T>
void splat(const void* source, Vector& target) {
  using Whole [[gnu::vector_size(kVectorBytes), gnu::may_alias]] = T;
  *reinterpret_cast<Whole*>(&target) = Whole{} + *static_cast<const T*>(source);
}

// Copies less than a vector in at most two overlapping moves, which is quicker than memcpy.
[[gnu::always_inline]] inline void copy_short(void* target, const void* source, Index bytes) {
  const auto ends = [&](Index size) {
    std::memcpy(target, source, size);
    std::memcpy(static_cast<char*>(target) + bytes - size,
                static_cast<const char*>(source) + bytes - size, size);
  };
  if (bytes >= 32) return ends(32);
  if (bytes >= 16) return ends(16);
  if (bytes >= 8) return ends(8);
  if (bytes >= 4) return ends(4);
  bytes >= 2 ? ends(2) : ends(1);
}

// Runs the loop on fewer elements than a vector holds, starting at `first`.
void run_tail(const OpsmithMap& map, const OpsmithStream* streams, Index row, Index first,
              Index count) {
  std::array<Vector, kMaxOperands> vectors;
  std::array<OpsmithStream, kMaxOperands> padded;
  std::array<Index, kMaxOperands> items;
  const auto address = [&](int i) {
    return static_cast<char*>(streams[i].data) + row * streams[i].stride + first * items[i];
  };
  for (int i = 0; i < map.operand_count; ++i) {
    items[i] = streams[i].mask == 0 ? 0 : stream_item(map.operands[i], streams[i]);
    padded[i] = {items[i] == 0 ? address(i) : vectors[i].bytes.data(), streams[i].mask, 0,
                 streams[i].wide};
    if (items[i] == 0 || map.operands[i].role != kOpsmithRead) continue;
    // Spare lanes repeat a real element, so that they can fail no check that it passes.
    visit_bits(items[i], [&]<typename T>(T /*unused*/) { splat<T>(address(i), vectors[i]); });
    copy_short(&vectors[i], address(i), count * items[i]);
  }
  map.loop(map.closure, padded.data(), map.lanes, 1);
  for (int i = 0; i < map.operand_count; ++i) {
    if (items[i] != 0 && map.operands[i].role != kOpsmithRead)
      copy_short(address(i), &vectors[i], count * items[i]);
  }
}

// The common case: every operand is dense and of one size, or is a single value that is read.
class FlatPass {
 public:
  explicit FlatPass(const OpsmithMap& map) : map_(map) {}

  bool prepare() {
    const OpsmithTensor* full = nullptr;
    for (int i = 0; i < map_.operand_count; ++i) {
      const auto [tensor, role] = map_.operands[i];
      if (!is_active(map_.operands[i])) {
        streams_[i] = role == kOpsmithRead ? zero_stream() : OpsmithStream{};
      } else if (role == kOpsmithRead && tensor->size == 1) {
        visit_bits(item_size(dtype_of(*tensor)), [&]<typename T>(T /*unused*/) {
          splat<T>(map_.operands[i].tensor->data, splats_[i]);
        });
        streams_[i] = {&splats_[i], 0, 0, false};
      } else {
        if (full == nullptr) full = tensor;
        if (tensor->strides != nullptr || role == kOpsmithSpan || !aligned(*tensor, *full)) {
          return false;
        }
        streams_[i] = {tensor->data, -1, 0, false};
        for (int j = 0; j < i && role != kOpsmithRead; ++j) {
          in_place_ = in_place_ || streams_[j].data == tensor->data;
        }
      }
    }
    count_ = full == nullptr ? 1 : full->size;
    return true;
  }

  void run(const OpsmithContext& context) {
    if (count_ < kParallelWork && count_ * map_.cost < kParallelWork) {
      if (count_ != 0) run_loop(map_, streams_.data(), count_, 1, in_place_);
      return;
    }
    parallel_for(context, (count_ + kBlock - 1) / kBlock, kBlock * map_.cost,
                 [this](Index begin, Index end) {
                   run_range(begin * kBlock, std::min(end * kBlock, count_));
                 });
  }

 private:
  // Whether two shapes that broadcast differ only by leading ones.
  static bool aligned(const OpsmithTensor& a, const OpsmithTensor& b) {
    if (a.size != b.size) return false;
    for (int back = 1; back <= std::min(a.rank, b.rank); ++back) {
      if (a.shape[a.rank - back] != b.shape[b.rank - back]) return false;
    }
    return true;
  }

  void run_range(Index begin, Index end) const {
    std::array<OpsmithStream, kMaxOperands> streams;
    for (int i = 0; i < map_.operand_count; ++i) {
      streams[i] = streams_[i];
      if (streams[i].mask == 0) continue;
      streams[i].data =
          static_cast<char*>(streams[i].data) + begin * stream_item(map_.operands[i], streams[i]);
    }
    run_loop(map_, streams.data(), end - begin, 1, in_place_);
  }

  const OpsmithMap& map_;
  Index count_ = 0;
  bool in_place_ = false;
  std::array<OpsmithStream, kMaxOperands> streams_;
  std::array<Vector, kMaxOperands> splats_;
};

}  // namespace

void run_loop(const OpsmithMap& map, const OpsmithStream* streams, Index count, Index rows,
              bool in_place) {
  const Index body = in_place || count < map.lanes ? count & -Index{map.lanes} : count;
  if (body != 0) map.loop(map.closure, streams, body, rows);
  for (Index row = 0; row < rows && body != count; ++row)
    run_tail(map, streams, row, body, count - body);
}

int run_map(const OpsmithContext* context, const OpsmithMap* map) noexcept {
  return serve(*context, [&] {
    FlatPass flat(*map);
    if (flat.prepare()) {
      flat.run(*context);
    } else {
      run_tiled(*context, *map);
    }
  });
}

}  // namespace opsmith
