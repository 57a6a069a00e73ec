// One kernel over tensors that broadcast against each other.
//
// A thread takes a vector of consecutive elements of the pass. The host says, for each operand,
// whether that is one 16-byte access, one element, or an element for each lane.
#pragma once

#include "opsmith/cuda/pass.h"

namespace opsmith::cuda {

// Calls visit(lane, offset) for N elements from `first` on. Lanes past the end repeat the last.
template <int N, typename Visit>
__device__ void each_lane(const OpsmithCudaPlan& plan, const OpsmithCudaOperand& operand,
                          Index first, const Visit& visit) {
  const int count = static_cast<int>(least(N, plan.size - first));
  Index offset = 0;
  int left = 0;  // In the innermost dim.
  OPSMITH_UNROLL()
  for (int lane = 0; lane < N; ++lane) {
    if (lane < count && left-- != 0) {
      offset += operand.strides[0];
    } else if (lane < count) {
      offset = 0;
      locate(plan.walk, first + lane, [&](int axis, Index at) {
        offset += at * operand.strides[axis];
        if (axis == 0) left = static_cast<int>(least(N, plan.walk.dims[0].value - at - 1));
      });
    }
    visit(lane, offset);
  }
}

// These two are compiled once for each size of element, not once for each operand.
template <int kItem, int N>
__device__ OPSMITH_NO_INLINE Bits<kItem, N> gather(const OpsmithCudaPlan& plan,
                                                   const OpsmithCudaOperand& operand, Index first) {
  const auto* data = static_cast<const Word<kItem>*>(operand.data);
  Word<kItem> items[N];
  each_lane<N>(plan, operand, first, [&](int lane, Index offset) { items[lane] = data[offset]; });
  Bits<kItem, N> bits;
  OPSMITH_UNROLL()
  for (int lane = 0; lane < N; ++lane) bits.put(lane, items[lane]);
  return bits;
}

template <int kItem, int N>
__device__ OPSMITH_NO_INLINE void scatter(const OpsmithCudaPlan& plan,
                                          const OpsmithCudaOperand& operand, Index first,
                                          Bits<kItem, N> bits) {
  auto* data = static_cast<Word<kItem>*>(operand.data);
  each_lane<N>(plan, operand, first, [&](int lane, Index offset) {
    if (first + lane < plan.size) data[offset] = bits.get(lane);
  });
}

// Where one operand stands in a pass of N lanes.
template <typename T, int N, OpsmithMapRole kRole>
struct Cursor {
  static constexpr bool kMaySum = kRole == kOpsmithSum && kIsFloat<T>;
  using Stored = Bits<sizeof(T), N>;

  const OpsmithCudaPlan& plan;
  const OpsmithCudaOperand& operand;
  Index index = 0;
  Index offset = 0;
  Stored bits{};
  Vec<Acc<T>, N> total{};

  __device__ explicit operator bool() const { return operand.access != kOpsmithUnwanted; }

  __device__ auto load() const { return decode<T, N>(bits); }

  template <typename Vector>
  __device__ void store(const Vector& values) {
    if constexpr (kMaySum) {
      if (operand.access == kOpsmithPartials) {
        const auto terms = cast<Acc<T>>(values);
        const int count = static_cast<int>(least(N, plan.size - index));
        OPSMITH_UNROLL()
        for (int lane = 0; lane < N; ++lane) total[lane] += lane < count ? terms[lane] : 0;
        return;
      }
    }
    store_bits(encode<T>(values));
  }

  __device__ void store_bits(const Stored& stored) const {
    if (is_vector()) {
      *reinterpret_cast<Stored*>(address()) = stored;
    } else {
      scatter<sizeof(T), N>(plan, operand, index, stored);
    }
  }

  __device__ void move_to(Index position) { index = position, offset = 0; }

  __device__ void fetch() {
    if constexpr (kRole == kOpsmithRead) {
      if (is_vector()) {
        bits = *reinterpret_cast<const Stored*>(address());
      } else if (operand.access == kOpsmithRepeats) {
        const auto item = *reinterpret_cast<const typename Stored::Item*>(address());
        OPSMITH_UNROLL()
        for (int lane = 0; lane < N; ++lane) bits.put(lane, item);
      } else {
        bits = gather<sizeof(T), N>(plan, operand, index);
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
  __device__ bool is_vector() const {
    return operand.access <= kOpsmithVectors && index + N <= plan.size;
  }
  __device__ T* address() const {
    return static_cast<T*>(operand.data) + (operand.access == kOpsmithFlat ? index : offset);
  }
};

template <int N, typename... Cursors>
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
    run(body, Cursors{planned.plan, planned.operands[kIndices]}...);
  }

  template <typename Body>
  __device__ void run(const Body& body, Cursors... cursors) const {
    const OpsmithCudaPlan& plan = planned.plan;
    const Index first = global_thread() * N;
    if (first >= plan.stride) return;
    OPSMITH_UNROLL(1)
    for (Index index = first; index < plan.size; index += plan.stride) {
      (cursors.move_to(index), ...);
      if (plan.locates) {
        locate(plan.walk, index, [&](int axis, Index at) {
          ((cursors.offset += at * cursors.operand.strides[axis]), ...);
        });
      }
      (cursors.fetch(), ...);
      body(cursors...);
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
  OpsmithCudaPass pass{};
  pass.lanes = kN;
  pass.costly_start = kCostlyStart;
  const auto launch = [&](const OpsmithCudaPlan& plan, const OpsmithCudaOperand* planned) {
    launch_pass<MapPass<kN, Cursor<T, kN, kRoles>...>>(ctx, body, plan, planned);
  };
  run_pass(ctx, ctx.device().map, pass, launch, operands...);
}

}  // namespace opsmith::cuda
