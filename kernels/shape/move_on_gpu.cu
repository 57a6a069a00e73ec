#include "common/rows.cuh"
#include "common/search.h"
#include "shape/move.h"

namespace opsmith::kernels {
namespace {

// Some neighbouring parts. The threads run along the whole, so that its accesses are dense however
// narrow the parts are. Sizes are in chunks.
template <typename C>
struct MoveParts {
  static constexpr int kMost = 64;
  static constexpr int kEach = 4;

  C* parts[kMost];
  Index starts[kMost + 1];
  int count;
  bool joins;
  C* whole;
  Index pitch;
  OpsmithDivisor span;
  Index size;

  __device__ void operator()() const {
    C chunks[kEach] = {};
    C* targets[kEach] = {};
    OPSMITH_UNROLL()
    for (int i = 0; i < kEach; ++i) {
      Index row = (cuda::block() * kEach + i) * cuda::kThreads + cuda::thread();
      if (row >= size) continue;
      const Index column = cuda::take_remainder(row, span);
      const Index part = first_where(count - 1, [&](Index j) { return starts[j + 1] > column; });
      if (parts[part] == nullptr) continue;
      C* own = parts[part] + row * (starts[part + 1] - starts[part]) + (column - starts[part]);
      C* joined = whole + row * pitch + column;
      chunks[i] = *(joins ? own : joined);
      targets[i] = joins ? joined : own;
    }
    OPSMITH_UNROLL()
    for (int i = 0; i < kEach; ++i) {
      if (targets[i] != nullptr) *targets[i] = chunks[i];
    }
  }
};

void move_parts(const CudaContext& ctx, const Joined& joined, bool joins) {
  std::uintptr_t bits = address_of(joined.whole);
  for (Index i = 0; i < joined.count; ++i) {
    if (joined.width(i) != 0) bits |= address_of(joined.data(i)) | joined.width(i);
  }
  with_chunk(bits, [&]<typename C>(C /*unused*/) {
    using Move = MoveParts<C>;
    Move move{};
    move.joins = joins;
    move.whole = reinterpret_cast<C*>(joined.whole);
    move.pitch = joined.pitch / Index{sizeof(C)};
    for (Index first = 0; first < joined.count; first += Move::kMost) {
      move.count = static_cast<int>(least(Move::kMost, joined.count - first));
      for (int i = 0; i < move.count; ++i) {
        move.parts[i] = reinterpret_cast<C*>(joined.data(first + i));
        move.starts[i + 1] = move.starts[i] + joined.width(first + i) / Index{sizeof(C)};
      }
      const Index span = move.starts[move.count];
      move.span = cuda::divisor(most(span, 1));
      move.size = joined.rows * span;
      ctx.launch({ceil_div(move.size, Move::kEach * cuda::kThreads)}, move);
      move.whole += span;
    }
  });
}

// As the context takes it. `strides` is where its strides are kept.
OpsmithTensor tensor_of(const Strided& view, Index* strides) {
  Index size = 1;
  for (Index axis = 0; axis < view.rank; ++axis) {
    strides[axis] = view.strides[axis] / view.item;
    size *= view.shape[axis];
  }
  return {view.data, view.shape, strides, size, static_cast<int>(view.rank), view.dtype};
}

}  // namespace

void copy(const CudaContext& ctx, const Strided& source, const Strided& target) {
  Index strides[2][OPSMITH_MAX_RANK];
  ctx.copy(tensor_of(source, strides[0]), tensor_of(target, strides[1]));
}

void clear(const CudaContext& ctx, void* data, Index bytes) {
  ctx.clear(static_cast<char*>(data), bytes);
}

void join(const CudaContext& ctx, const Joined& joined) { move_parts(ctx, joined, true); }

void part(const CudaContext& ctx, const Joined& joined) { move_parts(ctx, joined, false); }

}  // namespace opsmith::kernels
