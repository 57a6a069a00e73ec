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
  const auto address = [&](const OpsmithStream& stream) {
    return static_cast<char*>(stream.data) + row * stream.stride + first * stream.item;
  };
  const int operands = map.operand_count;
  padded[0] = {};  // GCC cannot see that there is always an operand.
  for (int i = 0; i < operands; ++i) {
    const OpsmithStream stream = padded[i] = streams[i];
    padded[i].data = stream.item == 0 ? address(stream) : vectors[i].bytes.data();
    if (stream.item == 0 || (map.operands[i].role != kOpsmithRead && !stream.wide)) continue;
    // Spare lanes repeat a real element, so that they can fail no check that it passes.
    visit_bits(stream.item,
               [&]<typename T>(T /*unused*/) { splat<T>(address(stream), vectors[i]); });
    copy_short(&vectors[i], address(stream), count * stream.item);
  }
  map.loop(map.closure, padded.data(), map.lanes, 1);
  for (int i = operands - 1; i >= 0 && map.operands[i].role != kOpsmithRead; --i) {
    if (streams[i].item != 0) copy_short(address(streams[i]), &vectors[i], count * streams[i].item);
  }
}

// The common case: every operand is dense and of one size, or is a single value that is read.
class FlatPass {
 public:
  explicit FlatPass(const OpsmithMap& map) : map_(map) {}

  bool prepare() {
    const OpsmithTensor* full = nullptr;
    const int operands = map_.operand_count;
    for (int i = 0; i < operands; ++i) {
      const OpsmithMapOperand operand = map_.operands[i];
      const bool read = operand.role == kOpsmithRead;
      if (!is_active(operand)) {
        streams_[i] = read ? zero_stream() : OpsmithStream{};
        continue;
      }
      const OpsmithTensor& tensor = *operand.tensor;
      const auto item = static_cast<int>(item_size(dtype_of(tensor)));
      if (read && tensor.size == 1) {
        visit_bits(item, [&]<typename T>(T /*unused*/) { splat<T>(tensor.data, splats_[i]); });
        streams_[i] = {&splats_[i], 0, 0, 0, false};
        continue;
      }
      if (tensor.strides != nullptr || operand.role == kOpsmithSpan) return false;
      if (full != nullptr && !aligned(tensor, *full)) return false;
      full = &tensor;
      streams_[i] = {tensor.data, -1, 0, item, false};
      for (int j = 0; j < i && !read; ++j) in_place_ |= streams_[j].data == tensor.data;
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
    for (int back = std::min(a.rank, b.rank); back > 0; --back) {
      if (a.shape[a.rank - back] != b.shape[b.rank - back]) return false;
    }
    return true;
  }

  void run_range(Index begin, Index end) const {
    std::array<OpsmithStream, kMaxOperands> streams;
    for (int i = 0; i < map_.operand_count; ++i) {
      streams[i] = streams_[i];
      streams[i].data = static_cast<char*>(streams[i].data) + begin * streams[i].item;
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

[[gnu::flatten]] int run_map(const OpsmithContext* context, const OpsmithMap* map) noexcept {
  return serve(*context, [&] {
    check_operand_count(map->operand_count);
    FlatPass flat(*map);
    if (flat.prepare()) {
      flat.run(*context);
    } else {
      run_tiled(*context, *map);
    }
  });
}

}  // namespace opsmith
