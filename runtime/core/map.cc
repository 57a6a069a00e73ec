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

// Repeats the last of `count` elements, so that spare lanes can fail no check that it passes.
void pad(const void* source, Index count, Index item, Index lanes, Vector& target) {
  visit_bits(item, [&]<typename T>(T /*unused*/) {
    for (Index i = 0; i < lanes; ++i) {
      std::memcpy(target.bytes.data() + i * sizeof(T),
                  static_cast<const T*>(source) + std::min(i, count - 1), sizeof(T));
    }
  });
}

// Runs the loop on fewer elements than a vector holds, starting at `first`.
void run_tail(const OpsmithMap& map, const OpsmithStream* streams, Index first, Index count) {
  std::array<Vector, kMaxOperands> vectors;        // NOLINT(*-member-init)
  std::array<OpsmithStream, kMaxOperands> padded;  // NOLINT(*-member-init)
  const auto address = [&](int i, Index item) {
    return static_cast<char*>(streams[i].data) + first * item;
  };
  for (int i = 0; i < map.operand_count; ++i) {
    padded[i] = streams[i];
    if (streams[i].mask == 0) continue;
    padded[i].data = &vectors[i];
    if (map.operands[i].role == kOpsmithRead) {
      const Index item = stream_item(map.operands[i], streams[i]);
      pad(address(i, item), count, item, map.lanes, vectors[i]);
    }
  }
  map.loop(map.closure, padded.data(), map.lanes);
  for (int i = 0; i < map.operand_count; ++i) {
    if (streams[i].mask == 0 || map.operands[i].role == kOpsmithRead) continue;
    const Index item = stream_item(map.operands[i], streams[i]);
    std::memcpy(address(i, item), &vectors[i], count * item);
  }
}

// The common case: every operand is dense and of one size, or is a single value that is read.
class FlatPass {
 public:
  explicit FlatPass(const OpsmithMap& map) : map_(map) {}  // NOLINT(*-member-init)

  bool prepare() {
    const OpsmithTensor* full = nullptr;
    for (int i = 0; i < map_.operand_count; ++i) {
      const auto [tensor, role] = map_.operands[i];
      if (!is_active(map_.operands[i])) {
        streams_[i] = role == kOpsmithRead ? zero_stream() : OpsmithStream{};
      } else if (role == kOpsmithRead && tensor->size == 1) {
        pad(tensor->data, 1, item_size(dtype_of(*tensor)), map_.lanes, splats_[i]);
        streams_[i] = {&splats_[i], 0, false};
      } else {
        if (full == nullptr) full = tensor;
        if (tensor->strides != nullptr || role == kOpsmithSpan || !aligned(*tensor, *full)) {
          return false;
        }
        streams_[i] = {tensor->data, -1, false};
        for (int j = 0; j < i && role != kOpsmithRead; ++j) {
          in_place_ = in_place_ || streams_[j].data == tensor->data;
        }
      }
    }
    count_ = full == nullptr ? 1 : full->size;
    return true;
  }

  void run(const OpsmithContext& context) {
    if (count_ < kParallelWork / map_.cost) {
      if (count_ != 0) run_loop(map_, streams_.data(), count_, in_place_);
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
    std::array<OpsmithStream, kMaxOperands> streams;  // NOLINT(*-member-init)
    for (int i = 0; i < map_.operand_count; ++i) {
      streams[i] = streams_[i];
      if (streams[i].mask == 0) continue;
      streams[i].data =
          static_cast<char*>(streams[i].data) + begin * stream_item(map_.operands[i], streams[i]);
    }
    run_loop(map_, streams.data(), end - begin, in_place_);
  }

  const OpsmithMap& map_;
  Index count_ = 0;
  bool in_place_ = false;
  std::array<OpsmithStream, kMaxOperands> streams_;
  std::array<Vector, kMaxOperands> splats_;
};

}  // namespace

void run_loop(const OpsmithMap& map, OpsmithStream* streams, Index count, bool in_place) {
  const Index body = in_place || count < map.lanes ? count & -Index{map.lanes} : count;
  if (body != 0) map.loop(map.closure, streams, body);
  if (body != count) run_tail(map, streams, body, count - body);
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
