#include "opsmith/cuda/check.h"
#include "sequence/routing.cuh"

namespace opsmith::kernels {
namespace {

// The sum of `value` over the threads before this one. All of the block must call it.
__device__ Index sum_before(Index value, Index& total) {
  constexpr int kWarps = cuda::kThreads / cuda::kWarp;
  __shared__ Index warps[kWarps];
  const int lane = cuda::thread() % cuda::kWarp;
  Index through = value;
  for (int distance = 1; distance < cuda::kWarp; distance *= 2) {
    const Index other = __shfl_up_sync(~0U, through, distance);
    through += lane >= distance ? other : 0;
  }
  __syncthreads();
  if (lane == cuda::kWarp - 1) warps[cuda::thread() / cuda::kWarp] = through;
  __syncthreads();
  Index before = total + through - value;
  for (int warp = 0; warp < kWarps; ++warp) {
    before += warp < cuda::thread() / cuda::kWarp ? warps[warp] : 0;
    total += warps[warp];
  }
  return before;
}

// Each block takes a run of the mask. A first launch totals the runs, and a second scans them.
struct CountTrues {
  const bool* mask;
  Indices starts;
  Index count;
  Index run;
  TrueCounts* totals;
  TrueCounts* before;  // Null in the first launch.

  __device__ void operator()() const {
    TrueCounts total{0, 0};
    const auto add = [&](TrueCounts own) {
      return TrueCounts{sum_before(own.sequences, total.sequences),
                        sum_before(own.rows, total.rows)};
    };
    if (before != nullptr)
      add(cuda::thread() < cuda::block() ? totals[cuda::thread()] : TrueCounts{0, 0});
    const Index end = least((cuda::block() + 1) * run, count + 1);
    for (Index first = cuda::block() * run; first < end; first += cuda::kThreads) {
      const Index i = first + cuda::thread();
      const bool is_true = i < count && mask[i];
      const TrueCounts earlier = add({is_true ? 1 : 0, is_true ? starts[i + 1] - starts[i] : 0});
      if (before != nullptr && i < end) before[i] = earlier;
    }
    if (before == nullptr && cuda::thread() == 0) totals[cuda::block()] = total;
  }
};

struct CheckTotal {
  cuda::ValueCheck check;
  const Index* total;
  Index wanted;

  __device__ void operator()(Index /*unused*/) const { check(*total == wanted, *total); }
};

void expect(const CudaContext& ctx, const char* rule, const char* name, const Index* total,
            Index wanted) {
  ctx.for_each(1, CheckTotal{{ctx, {rule}, name, {{"expected", wanted}}}, total, wanted});
  cuda::ValueCheck::finish(ctx);
}

struct MergeOffsets {
  Indices true_offsets;
  Indices false_offsets;
  TrueCounts* before;
  Index* starts;

  __device__ void operator()(Index i) const {
    const Index trues = before[i].sequences;
    before[i].rows = true_offsets[trues];
    starts[i] = true_offsets[trues] + false_offsets[i - trues];
  }
};

struct RouteRow {
  const bool* mask;
  Indices starts;
  Index count;
  const TrueCounts* before;
  char* whole;
  char* on_true;
  char* on_false;
  Index bytes;
  bool splits;

  __device__ RowMove operator()(Index row) const {
    const Index i = starts.segment_of(row, count);
    char* side = mask[i] ? on_true : on_false;
    if (side == nullptr) return {nullptr, nullptr};
    side += (mask[i] ? before[i].rows + row - starts[i] : row - before[i].rows) * bytes;
    return splits ? RowMove{whole + row * bytes, side} : RowMove{side, whole + row * bytes};
  }
};

}  // namespace

DeviceRouting::DeviceRouting(const CudaContext& ctx, const In<bool>& mask, Indices offsets)
    : ctx_(ctx),
      mask_(mask.data()),
      count_(mask.size()),
      before_(ctx, count_ + 1),
      merged_starts_(ctx, 0),
      starts_(offsets) {
  count_trues();
}

DeviceRouting::DeviceRouting(const CudaContext& ctx, const In<bool>& mask, Indices true_offsets,
                             Indices false_offsets, Index true_count)
    : ctx_(ctx),
      mask_(mask.data()),
      count_(mask.size()),
      before_(ctx, count_ + 1),
      merged_starts_(ctx, true_offsets ? count_ + 1 : 0),
      starts_(Indices::multiples_of(1)) {
  count_trues();
  expect(ctx, "a mask with as many true entries as in_true has rows or sequences", "true entries",
         &before_.data()[count_].sequences, true_count);
  if (!true_offsets) return;
  ctx.for_each(count_ + 1,
               MergeOffsets{true_offsets, false_offsets, before_.data(), merged_starts_.data()});
  starts_ = Indices(merged_starts_.data());
}

void DeviceRouting::expect_true_rows(Index rows) const {
  expect(ctx_, "a gradient with as many rows as the mask routes to its side", "true rows",
         &before_.data()[count_].rows, rows);
}

void DeviceRouting::count_trues() const {
  // There are no more blocks than a block has threads.
  const Index run = round_up(most(ceil_div(count_ + 1, cuda::kThreads), 1024), cuda::kThreads);
  const Index blocks = ceil_div(count_ + 1, run);
  const Scratch<TrueCounts> totals(ctx_, blocks);
  ctx_.launch({blocks - 1}, CountTrues{mask_, starts_, count_, run, totals.data(), nullptr});
  ctx_.launch({blocks}, CountTrues{mask_, starts_, count_, run, totals.data(), before_.data()});
}

void DeviceRouting::move_bytes(char* whole, char* on_true, char* on_false, Index rows, Index bytes,
                               bool splits) const {
  copy_rows(ctx_, rows, bytes, {whole, on_true, on_false},
            RouteRow{mask_, starts_, count_, before(), whole, on_true, on_false, bytes, splits});
}

}  // namespace opsmith::kernels
