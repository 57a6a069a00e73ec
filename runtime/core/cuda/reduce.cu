// Reduces any set of axes, one run of adjacent axes at a time. No atomic is used, so the same
// tensor always gives the same bits.
#include "core/cuda/device.h"
#include "core/cuda/plan.h"
#include "core/fault.h"
#include "opsmith/cuda/reduction.h"

namespace opsmith::cuda {
namespace {

constexpr int kAtOnce = 4;
// More terms than this to a lane would lose accuracy.
constexpr Index kMostTerms = 128;

// A dense tensor seen as [outer, count, inner], whose middle axis is reduced in `parts` pieces.
struct Pass {
  const void* source;
  Index outer, count, inner;
  void* target = nullptr;
  DType target_dtype{};
  Index divisor = 1;
  Index parts = 1;
  Index part_size = 0;
  int width = 1;  // How many threads lie along the last axis.

  template <typename A>
  __device__ void store(Index index, A value) const {
    if constexpr (kIsFloat<A>) value = divisor == 1 ? value : value / static_cast<A>(divisor);
    if constexpr (std::is_same_v<A, float>) {
      if (target_dtype == DType::kFloat16) return void(static_cast<Half*>(target)[index] = value);
      if (target_dtype == DType::kBFloat16)
        return void(static_cast<BFloat16*>(target)[index] = value);
    }
    static_cast<A*>(target)[index] = value;
  }
};

// Combines the vectors at first, first + stride, ... below `end`, lane by lane.
template <typename Kind, int N, typename T>
__device__ Vec<Acc<T>, N> fold(const T* data, Index first, Index stride, Index end) {
  Vec<Acc<T>, N> total(Kind::template identity<Acc<T>>());
  OPSMITH_UNROLL(1)
  for (; first < end; first += kAtOnce * stride) {
    Bits<sizeof(T), N> loaded[kAtOnce];
    OPSMITH_UNROLL()
    for (int i = 0; i < kAtOnce; ++i) {
      const Index at = first + i * stride < end ? first + i * stride : first;
      loaded[i] = *reinterpret_cast<const Bits<sizeof(T), N>*>(data + at);
    }
    OPSMITH_UNROLL()
    for (int i = 0; i < kAtOnce; ++i) {
      const auto values = decode<T, N>(loaded[i]);
      OPSMITH_UNROLL()
      for (int lane = 0; lane < N; ++lane) {
        if (first + i * stride < end) total[lane] = Kind::combine(total[lane], values[lane]);
      }
    }
  }
  return total;
}

// `inner` is 1. A team takes a piece of a row: its aligned middle in vectors, and its ends singly.
template <typename Kind, typename T>
struct Rows : Pass {
  __device__ void operator()() const {
    constexpr int kN = kLanes<T>;
    Team team(width);
    const Index result = block() * (kThreads / width) + team.index();
    const Index row = parts == 1 ? result : result / parts;
    const Index begin = (result - row * parts) * part_size;
    const Index length = row < outer ? least(part_size, count - begin) : 0;
    const T* data = static_cast<const T*>(source) + (row < outer ? row * count + begin : 0);
    const Index head = least(length, -reinterpret_cast<std::uintptr_t>(data) / sizeof(T) % kN);
    const Index body = (length - head) / kN * kN;
    auto total =
        across_lanes<Kind>(fold<Kind, kN>(data + head, team.lane() * kN, width * kN, body));
    for (Index i = team.lane(); i < length - body; i += width) {
      total = Kind::combine(total, load<1>(data + (i < head ? i : i + body))[0]);
    }
    total = team.reduce<Kind>(total);
    if (team.lane() == 0 && row < outer) store(result, total);
  }
};

// A block takes `width` vectors of each row of a piece, and its threads share out those rows.
template <typename Kind, typename T, int N>
struct Columns : Pass {
  __device__ void operator()() const {
    using Totals = Vec<Acc<T>, N>;
    __shared__ Totals shared[kThreads];
    const Index strips = ceil_div(inner, Index{width} * N);
    const Index piece = block() / strips;
    const Index column = (block() % strips * width + thread() % width) * N;
    const Index begin = piece % parts * part_size;
    const Index length = column < inner ? least(part_size, count - begin) : 0;
    const T* data =
        static_cast<const T*>(source) + (piece / parts * count + begin) * inner + column;
    Totals total =
        fold<Kind, N>(data, thread() / width * inner, kThreads / width * inner, length * inner);
    for (int half = kThreads / 2; half >= width; half /= 2) {
      if (thread() >= half && thread() < 2 * half) shared[thread()] = total;
      __syncthreads();
      OPSMITH_UNROLL()
      for (int lane = 0; lane < N; ++lane) {
        if (thread() < half)
          total[lane] = Kind::combine(total[lane], shared[thread() + half][lane]);
      }
    }
    if (thread() >= width || column >= inner) return;
    OPSMITH_UNROLL()
    for (int lane = 0; lane < N; ++lane) store(piece * inner + column + lane, total[lane]);
  }
};

// Splits the middle axis if that takes too long a loop, or leaves multiprocessors idle.
void choose_parts(const CudaContext& ctx, Pass& pass, Index blocks, Index at_once) {
  const Index rounds = ceil_div(pass.count, at_once);
  const Index to_fill = rounds > Index{8} * kAtOnce
                            ? least(8 * Index{ctx.multiprocessors()} / blocks, rounds / kAtOnce)
                            : 1;
  const Index parts = most(most(to_fill, ceil_div(rounds, kMostTerms)), 1);
  pass.part_size = most(ceil_div(rounds, parts), 1) * at_once;
  pass.parts = most(ceil_div(pass.count, pass.part_size), 1);
}

template <typename Kind, typename T>
void run_pass(const CudaContext& ctx, Pass pass) {
  constexpr int kN = kLanes<T>;
  const bool vectors = pass.inner % kN == 0 && is_aligned<kN>(static_cast<const T*>(pass.source));
  const Index across = vectors ? pass.inner / kN : pass.inner;
  Index blocks = 0;
  if (pass.inner == 1) {
    pass.width = power_of_two(pass.count / (Index{kN} * kAtOnce), kThreads);
    choose_parts(ctx, pass, ceil_div(pass.outer, kThreads / pass.width), Index{pass.width} * kN);
    blocks = ceil_div(pass.outer * pass.parts, kThreads / pass.width);
  } else {
    // Narrow strips make more blocks, down to whole sectors of memory. Short columns need wide
    // ones.
    const Index narrowest = vectors ? 2 : 32 / sizeof(T);
    const Index for_blocks =
        most(least(pass.outer * across / ctx.multiprocessors(), kWarp), narrowest);
    const Index wanted = pass.count > 2048
                             ? kWarp
                             : most(for_blocks, Index{kThreads} * kAtOnce / most(pass.count, 1));
    pass.width = power_of_two(least(across, wanted), kThreads);
    blocks = pass.outer * ceil_div(across, pass.width);
    choose_parts(ctx, pass, blocks, kThreads / pass.width);
    blocks *= pass.parts;
  }
  const auto launch = [&](const Pass& planned) {
    if (pass.inner == 1) return ctx.launch({blocks}, Rows<Kind, T>{planned});
    if (vectors) return ctx.launch({blocks}, Columns<Kind, T, kN>{planned});
    ctx.launch({blocks}, Columns<Kind, T, 1>{planned});
  };
  if (pass.parts == 1) return launch(pass);
  const Scratch<Acc<T>> partials(ctx, pass.outer * pass.parts * pass.inner);
  Pass first = pass;
  first.target = partials.data(), first.target_dtype = kDType<Acc<T>>, first.divisor = 1;
  launch(first);
  pass.source = partials.data(), pass.count = pass.parts;
  run_pass<Kind, Acc<T>>(ctx, pass);
}

// `runs` are sizes from the last axis on, kept and reduced in turn. `last` has the target.
template <typename Kind, typename T>
void reduce_runs(const CudaContext& ctx, const T* source, std::span<Index> runs, Pass last) {
  last.source = source;
  last.inner = runs[0];
  last.count = runs[1];
  last.outer = count_elements({runs.data() + 2, std::ssize(runs) - 2});
  if (runs.size() <= 3) return run_pass<Kind, T>(ctx, last);
  const Scratch<Acc<T>> rest(ctx, last.outer * last.inner);
  run_pass<Kind, T>(ctx, {source, last.outer, last.count, last.inner, rest.data(), kDType<Acc<T>>});
  runs[2] *= runs[0];
  reduce_runs<Kind>(ctx, rest.data(), runs.subspan(2), last);
}

std::vector<Index> find_runs(const OpsmithTensor& source, const OpsmithTensor& target) {
  if (source.size == 0) return {target.size, 0};
  std::vector<Index> runs{1};
  for (int back = 1; back <= source.rank; ++back) {
    const Index dim = source.shape[source.rank - back];
    const bool reduced = back > target.rank || target.shape[target.rank - back] == 1;
    if (dim != 1 && reduced != (runs.size() % 2 == 0)) runs.push_back(1);
    runs.back() *= dim;
  }
  if (runs.size() == 1) runs.push_back(1);
  return runs;
}

void reduce_dense(const CudaContext& ctx, int reduction, const OpsmithTensor& source,
                  const OpsmithTensor& target) {
  std::vector<Index> runs = find_runs(source, target);
  const Index divisor = reduction == kOpsmithReduceMean ? source.size / target.size : 1;
  const Pass last{nullptr, 0, 0, 0, target.data, dtype_of(target), divisor};
  visit_dtype(dtype_of(source), [&]<typename T>(T /*unused*/) {
    using Element = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    const auto* data = static_cast<const Element*>(source.data);
    if (reduction == kOpsmithReduceMax) {
      reduce_runs<Picking<true>>(ctx, data, runs, last);
    } else if (reduction == kOpsmithReduceMin) {
      reduce_runs<Picking<false>>(ctx, data, runs, last);
    } else {
      reduce_runs<Summing>(ctx, data, runs, last);
    }
  });
}

}  // namespace

int reduce(const OpsmithContext* context, int reduction, const OpsmithTensor* source,
           const OpsmithTensor* target) noexcept {
  return serve(*context, [&] {
    const CudaContext ctx(*context);
    if (target->size == 0) return;
    if (target->strides == nullptr) return reduce_dense(ctx, reduction, *source, *target);
    const Scratch<char> memory(ctx, bytes_of(*target));
    OpsmithTensor dense = *target;
    dense.data = memory.data();
    dense.strides = nullptr;
    reduce_dense(ctx, reduction, *source, dense);
    ctx.copy(dense, *target);
  });
}

}  // namespace opsmith::cuda
