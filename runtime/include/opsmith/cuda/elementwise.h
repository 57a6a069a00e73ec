// A pass over tensors that broadcast against each other.
//
// It has two kernels: one for 16-byte vectors, and one for single elements of any layout. In both,
// a thread starts several loads before it waits for the first.
#pragma once

#include "opsmith/cuda/pass.h"

namespace opsmith::cuda {

// Where one operand stands, for each of the `kAtOnce` vectors of N lanes that a thread has in hand.
template <typename T, int N, int kAtOnce, OpsmithMapRole kRole>
struct Cursor {
  static constexpr bool kMaySum = kRole == kOpsmithSum && kIsFloat<T>;
  using Stored = Bits<sizeof(T), N>;

  const OpsmithCudaOperand& operand;
  int current = 0;
  Index offsets[kAtOnce] = {};
  Stored fetched[kAtOnce] = {};
  Vec<Acc<T>, N> total{};

  __device__ explicit operator bool() const { return operand.access != kOpsmithUnwanted; }

  __device__ Stored load_bits() const { return fetched[current]; }
  __device__ auto load() const { return decode<T, N>(load_bits()); }

  __device__ void store_bits(const Stored& bits) const { *address(current) = bits; }

  template <typename Vector>
  __device__ void store(const Vector& values) {
    if constexpr (kMaySum) {
      if (operand.access == kOpsmithPartials) return void(total = total + cast<Acc<T>>(values));
    }
    store_bits(encode<T>(values));
  }

  __device__ void fetch() {
    if constexpr (kRole == kOpsmithRead) {
      if (N == 1 || operand.strides[0] != 0) {
        OPSMITH_UNROLL()
        for (int i = 0; i < kAtOnce; ++i) fetched[i] = *address(i);
        return;
      }
      OPSMITH_UNROLL()
      for (int i = 0; i < kAtOnce; ++i) {
        const auto item = static_cast<const typename Stored::Item*>(operand.data)[offsets[i]];
        OPSMITH_UNROLL()
        for (int lane = 0; lane < N; ++lane) fetched[i].put(lane, item);
      }
    }
  }

  __device__ void flush(Index first) const {
    if constexpr (kMaySum) {
      if (operand.access != kOpsmithPartials) return;
      cuda::store(static_cast<Acc<T>*>(operand.data) + first, total);
    }
  }

 private:
  __device__ Stored* address(int i) const {
    return reinterpret_cast<Stored*>(static_cast<T*>(operand.data) + offsets[i]);
  }
};

template <int N, int kAtOnce, typename... Cursors>
struct MapPass {
  static constexpr int kLanes = N;
  static constexpr int kOperands = sizeof...(Cursors);

  const Planned<kOperands>& planned;

  template <typename Body>
  __device__ void each(const Body& body) const {
    start(body, std::make_integer_sequence<int, kOperands>{});
  }

 private:
  template <typename Body, int... kIndices>
  __device__ void start(const Body& body,
                        std::integer_sequence<int, kIndices...> /*unused*/) const {
    run(body, Cursors{planned.operands[kIndices]}...);
  }

  // A vector that is past the end stands where the first does.
  __device__ void move_to(Index index, Cursors&... cursors) const {
    const OpsmithCudaPlan& plan = planned.plan;
    Index rest[kAtOnce];
    OPSMITH_UNROLL()
    for (int i = 0; i < kAtOnce; ++i) {
      rest[i] = index + i * plan.stride < plan.size ? index + i * plan.stride : index;
      ((cursors.offsets[i] = 0), ...);
    }
    const int last = plan.walk.rank - 1;
    OPSMITH_UNROLL(1)
    for (int axis = 0; axis < last; ++axis) {
      OPSMITH_UNROLL()
      for (int i = 0; i < kAtOnce; ++i) {
        const Index at = take_remainder(rest[i], plan.walk.dims[axis]);
        ((cursors.offsets[i] += at * cursors.operand.strides[axis]), ...);
      }
    }
    OPSMITH_UNROLL()
    for (int i = 0; i < kAtOnce; ++i) {
      ((cursors.offsets[i] += rest[i] * cursors.operand.strides[last]), ...);
    }
  }

  template <typename Body>
  __device__ void run(const Body& body, Cursors... cursors) const {
    const OpsmithCudaPlan& plan = planned.plan;
    const Index first = global_thread() * N;
    if (first >= plan.stride) return;
    OPSMITH_UNROLL(1)
    for (Index index = first; index < plan.size; index += kAtOnce * plan.stride) {
      move_to(index, cursors...);
      (cursors.fetch(), ...);
      OPSMITH_UNROLL()
      for (int i = 0; i < kAtOnce; ++i) {
        ((cursors.current = i), ...);
        if (i == 0 || index + i * plan.stride < plan.size) body(cursors...);
      }
    }
    (cursors.flush(first), ...);
  }
};

// Calls `body`, a __device__ lambda, in each thread with a MapPass. Its `each` takes a function of
// a Cursor for each operand, and calls it for each of the thread's vectors. Inputs come first.
// With `kCostlyStart`, a thread takes many vectors, so that what it does before `each` pays off.
template <bool kCostlyStart = false, typename Body, typename... T, OpsmithMapRole... kRoles>
void map(const CudaContext& ctx, const Body& body, sdk::Operand<T, kRoles>... operands) {
  constexpr int kN = kLanes<T...>;
  constexpr int kVectors = ((kRoles == kOpsmithRead) + ...) <= 2 ? 2 : 1;
  constexpr int kElements = 2 * kVectors;
  OpsmithCudaPass pass{};
  pass.lanes = kN;
  pass.vectors_at_once = kVectors;
  pass.elements_at_once = kElements;
  pass.costly_start = kCostlyStart;
  const auto launch = [&](const OpsmithCudaPlan& plan, const OpsmithCudaOperand* planned) {
    if (plan.vectors) {
      launch_pass<MapPass<kN, kVectors, Cursor<T, kN, kVectors, kRoles>...>>(ctx, body, plan,
                                                                             planned);
    } else {
      launch_pass<MapPass<1, kElements, Cursor<T, 1, kElements, kRoles>...>>(ctx, body, plan,
                                                                             planned);
    }
  };
  run_pass(ctx, ctx.device().map, pass, launch, operands...);
}

}  // namespace opsmith::cuda
