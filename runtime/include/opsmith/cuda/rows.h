// One kernel that works row by row. A team of threads, from one to a block, shares each row, and
// its later loops find the row in cache. Several blocks share a very long one.
#pragma once

#include "opsmith/cuda/pass.h"
#include "opsmith/cuda/reduction.h"

namespace opsmith::cuda {

// One vector of a row. One that is not live repeats another, and must not be stored or counted.
template <int N>
struct At {
  Index index;
  bool live;

  // The position of each lane in its row.
  template <typename V>
  __device__ V columns() const {
    V result;
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) result[i] = static_cast<typename V::Element>(index + i);
    return result;
  }
};

// What one thread does of one row.
template <int N, int kAtOnce>
class Row {
 public:
  __device__ Row(const OpsmithCudaPlan& plan, Team& team, Index index, int part)
      : plan_(plan),
        team_(team),
        index_(index),
        part_(part),
        lane_(part * plan.width + team.lane()),
        threads_(plan.parts * plan.width) {}

  // Calls body(at) for each vector of a row of `extent` elements, then completes the reductions.
  template <typename Body, typename... Reductions>
  __device__ void loop(Index extent, const Body& body, Reductions&... reductions) {
    // A loop that reduces is the first to touch its memory, so it has several loads in flight.
    constexpr int kCopies = sizeof...(Reductions) == 0 ? 1 : kAtOnce;
    [[maybe_unused]] const int step = steps_;
    const Index stride = Index{threads_} * N;
    const Index end = next_step() ? extent : 0;
    OPSMITH_UNROLL(1)
    for (Index first = Index{lane_} * N; first < end; first += kCopies * stride) {
      OPSMITH_UNROLL()
      for (int copy = 0; copy < kCopies; ++copy) {
        const bool live = copy == 0 || first + copy * stride < end;
        body(At<N>{live ? first + copy * stride : first, live});
      }
    }
    (finish(step, extent, reductions), ...);
  }

  template <typename Body>
  __device__ void once(const Body& body) {
    if (next_step() && lane_ == 0) body();
  }

  // The moves. Each fills a scratch row from rows in memory.

  template <typename Target>
  __device__ void clear(const Target& target) {
    move(target.extent(), [&](Index i) { target[i] = 0; });
  }

  template <typename Target, typename Source>
  __device__ void slice(const Target& target, const Source& source, Index start, Index step) {
    move(target.extent(), [&](Index i) { target[i] = source[start + i * step]; });
  }

  template <typename Target, typename Source>
  __device__ void place(const Target& target, const Source& source, Index start, Index step) {
    move(source.extent(), [&](Index i) { target[start + i * step] = source[i]; });
  }

  // `source` has the extent of `target`, or 1.
  template <typename Target, typename Source>
  __device__ void repeat(const Target& target, const Source& source) {
    slice(target, source, 0, source.extent() == 1 ? 0 : 1);
  }

  // An earlier pass has checked the indices, but those of an unwanted gradient read as zero.
  template <typename Target, typename Source, typename Indices>
  __device__ void take(const Target& target, const Source& source, const Indices& indices) {
    move(indices.extent(), [&](Index i) {
      const Index picked = indices[i];
      if (picked >= 0 && picked < source.extent()) target[i] = source[picked];
    });
  }

  // Each element of the target belongs to one thread, so its terms are added in order.
  template <typename Target, typename Source, typename Indices>
  __device__ void scatter(const Target& target, const Source& source, const Indices& indices) {
    move(least(threads_, target.extent()), [&](Index mine) {
      for (Index i = mine; i < target.extent(); i += threads_) target[i] = 0;
      for (Index i = 0; i < indices.extent(); ++i) {
        const Index picked = indices[i];
        if (picked < target.extent() && picked >= 0 && picked % threads_ == mine) {
          target[picked] += source[i];
        }
      }
    });
  }

 private:
  // Whether this launch does the step, and has a row to do it on.
  __device__ bool next_step() {
    const int step = steps_++;
    return index_ < plan_.size && (plan_.parts == 1 || step == plan_.step);
  }

  template <typename Body>
  __device__ void move(Index count, const Body& body) {
    const Index end = next_step() ? count : 0;
    __syncthreads();
    OPSMITH_UNROLL(1)
    for (Index i = lane_; i < end; i += threads_) body(i);
    __syncthreads();
  }

  template <typename Reduction>
  __device__ void finish(int step, Index extent, Reduction& reduction) {
    using Kind = typename Reduction::Kind;
    using T = typename Reduction::Element;
    const Index slot = index_ * plan_.reductions + reductions_++;
    T result = reduction.partial;
    const auto partials = [&] {
      return reinterpret_cast<T*>(static_cast<Index*>(plan_.partials) + slot * plan_.parts);
    };
    if (plan_.parts != 1 && step < plan_.step) {
      OPSMITH_UNROLL(1)
      for (int i = thread(); i < plan_.parts; i += plan_.width) {
        result = Kind::combine(result, partials()[i]);
      }
    }
    result = team_.template reduce<Kind>(result);
    if (plan_.parts != 1 && step == plan_.step && thread() == 0) partials()[part_] = result;
    reduction.finish(result, extent);
  }

  const OpsmithCudaPlan& plan_;
  Team& team_;
  Index index_;
  int part_;
  int lane_;  // Among all the threads that share the row.
  int threads_;
  int steps_ = 0;
  int reductions_ = 0;
};

// One row of one operand.
template <typename T, int N, OpsmithMapRole kRole>
struct RowCursor {
  static constexpr bool kMaySum = kRole == kOpsmithSum && kIsFloat<T>;
  static constexpr bool kIsScratch = kRole == kOpsmithScratch;

  const OpsmithCudaOperand& operand;
  int team;  // Within the block.
  Index offset = 0;

  __device__ explicit operator bool() const { return operand.access != kOpsmithUnwanted; }
  __device__ Index extent() const { return operand.extent; }
  __device__ T& operator[](Index i) const { return data()[i * operand.step]; }

  __device__ auto load(const At<N>& at) const {
    // The step between the elements of whole vectors is 1, or 0 for an input that is not there.
    return cuda::load<N>(N == 1 ? &(*this)[at.index] : data() + (at.index & -operand.step));
  }

  template <typename V>
  __device__ void store(const At<N>& at, const V& values) const {
    if (at.live) put(at.index, values);
  }

  // For an operand with one element to a row.
  template <int kAtOnce>
  __device__ auto load(const Row<N, kAtOnce>& /*row*/) const {
    return Vec<Acc<T>, N>(cuda::load<1>(data())[0]);
  }

  template <int kAtOnce, typename V>
  __device__ void store(const Row<N, kAtOnce>& /*row*/, const V& values) const {
    put(0, Uniform<typename V::Element>(values[0]));
  }

  __device__ void clear_totals(int teams) const {
    if constexpr (kMaySum) {
      const int count = operand.access == kOpsmithTotals ? teams * length() : 0;
      for (int i = thread(); i < count; i += static_cast<int>(blockDim.x)) totals()[i] = 0;
    }
  }

  __device__ void flush_totals(int teams) const {
    if constexpr (kMaySum) {
      const int count = operand.access == kOpsmithTotals ? length() : 0;
      for (int i = thread(); i < count; i += static_cast<int>(blockDim.x)) {
        Acc<T> total = 0;
        for (int each = 0; each < teams; ++each) total += totals()[each * count + i];
        static_cast<Acc<T>*>(operand.data)[block() * count + i] = total;
      }
    }
  }

 private:
  __device__ T* data() const { return static_cast<T*>(operand.data) + offset; }
  __device__ int length() const { return static_cast<int>(operand.extent); }
  __device__ Acc<T>* totals() const {
    return reinterpret_cast<Acc<T>*>(shared_memory<char>() + operand.shared);
  }

  template <typename U, int kCount>
  __device__ void put(Index index, const Vec<U, kCount>& values) const {
    if constexpr (kMaySum) {
      if (operand.access == kOpsmithTotals) {
        Acc<T>* mine = totals() + (team * length() + static_cast<int>(index));
        return cuda::store(mine, cuda::load<kCount>(mine) + cast<Acc<T>>(values));
      }
      if (operand.access == kOpsmithPartials) {
        return cuda::store(static_cast<Acc<T>*>(operand.data) + offset + index, values);
      }
    }
    cuda::store(kCount == 1 ? &(*this)[index] : data() + index, values);
  }
};

template <int N, int kAtOnce, typename... Cursors>
struct RowPass {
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
    Team team(planned.plan.width);
    run(body, team, Cursors{planned.operands[kIndices], team.index()}...);
  }

  template <typename Body>
  __device__ void run(const Body& body, Team& team, Cursors... cursors) const {
    constexpr bool kMaySum = (Cursors::kMaySum || ...);
    const OpsmithCudaPlan& plan = planned.plan;
    const int teams = static_cast<int>(blockDim.x / static_cast<unsigned>(plan.width));
    const auto parts = static_cast<unsigned>(plan.parts);
    const Index start = Index{parts == 1 ? blockIdx.x : blockIdx.x / parts} * teams;
    const int part = parts == 1 ? 0 : static_cast<int>(blockIdx.x % parts);
    if constexpr (kMaySum) {
      (cursors.clear_totals(teams), ...);
      __syncthreads();
    }
    // A team with no row left still meets the others at each barrier, and reads the last row.
    OPSMITH_UNROLL(1)
    for (Index first = start; first < plan.size; first += plan.stride) {
      ((cursors.offset = Cursors::kIsScratch ? (start + team.index()) * cursors.extent() : 0), ...);
      locate(plan.walk, least(first + team.index(), plan.size - 1), [&](int axis, Index at) {
        ((cursors.offset += at * cursors.operand.strides[axis]), ...);
      });
      Row<N, kAtOnce> row(plan, team, first + team.index(), part);
      body(row, cursors...);
      if constexpr ((Cursors::kIsScratch || ...)) __syncthreads();
    }
    if constexpr (kMaySum) {
      __syncthreads();
      (cursors.flush_totals(teams), ...);
    }
  }
};

// Calls `body`, a __device__ lambda, in each thread with a RowPass. Its `each` takes a function of
// a Row and a RowCursor for each operand, and calls it for the thread's share of `shape`.
// `Along` are the types of the operands that lie along the rows.
template <typename... Along, typename Body, typename... T, OpsmithMapRole... kRoles>
void rows(const CudaContext& ctx, Span<Index> shape, sdk::RowCounts counts, const Body& body,
          sdk::Operand<T, kRoles>... operands) {
  constexpr int kN = kLanes<Along...>;
  // Wider teams need less shared memory for their totals.
  constexpr int kVectors = ((kRoles == kOpsmithSum) || ...) ? 2 : 4;
  constexpr int kElements = 2 * kVectors;
  OpsmithCudaPass pass{};
  pass.lanes = kN;
  pass.shape = shape.data();
  pass.rank = static_cast<int>(shape.size());
  pass.vectors_at_once = kVectors;
  pass.elements_at_once = kElements;
  pass.steps = counts.steps;
  pass.reductions = counts.reductions;
  const auto launch = [&](const OpsmithCudaPlan& plan, const OpsmithCudaOperand* planned) {
    if (plan.vectors) {
      launch_pass<RowPass<kN, kVectors, RowCursor<T, kN, kRoles>...>>(ctx, body, plan, planned);
    } else {
      launch_pass<RowPass<1, kElements, RowCursor<T, 1, kRoles>...>>(ctx, body, plan, planned);
    }
  };
  run_pass(ctx, ctx.device().rows, pass, launch, operands...);
}

}  // namespace opsmith::cuda
