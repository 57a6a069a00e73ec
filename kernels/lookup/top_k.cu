#include "ops/top_k.h"

#include "lookup/select.cuh"
#include "opsmith/cuda/check.h"

namespace opsmith::ops {

// Picks candidates from each part of a row, and sorts those.
template <typename T>
void top_k(const CudaContext& ctx, const TopKArgs<T>& args) {
  if (args.values.size() == 0) return;
  const Index rows = args.x.rows();
  const Index count = args.N;
  const Index k = args.k;
  const T* x = args.x.data();
  // A few long rows are cut up to fill the device. A block counts in 32 bits.
  const Index to_fill = least(Index{2} * ctx.multiprocessors() / rows, count / most(8 * k, 4096));
  const Index parts = most(to_fill, least(ceil_div(count, Index{1} << 30), count / k));
  const bool selects = count > 64 && count > 2 * k;
  const Index candidates = selects ? parts * k : count;

  const kernels::EntryRows entries(ctx, rows, candidates);
  kernels::Entry* unsorted = entries.data();
  if (selects) {
    const int threads =
        cuda::power_of_two(most(count / parts / 8, cuda::kWarp), cuda::kMostThreads);
    ctx.launch({rows * parts, threads}, kernels::Select<T>{x, unsorted, count, parts, k});
  } else {
    ctx.for_each(rows * count,
                 [=] __device__(Index i) { unsorted[i] = kernels::entry_of(x[i], i % count); });
  }
  const kernels::Entry* sorted = entries.sort();
  T* values = args.values.data();
  Index* indices = args.indices.data();
  ctx.for_each(rows * k, [=] __device__(Index i) {
    const Index row = i / k;
    const Index place = sorted[row * candidates + i % k].place;
    indices[i] = place;
    values[i] = x[row * count + place];
  });
}

template <typename T>
void top_k_grad(const CudaContext& ctx, const TopKGradArgs<T>& args) {
  const Index count = args.N;
  const Index k = args.k;
  const Index* indices = args.indices.data();
  const T* values_grad = args.values_grad.data();
  T* x_grad = args.x_grad.data();
  const cuda::ValueCheck check(ctx, {"0 <= indices < N"}, "indices", {{"N", count}});
  ctx.clear(x_grad, args.x_grad.size());
  ctx.for_each(args.indices.size(), [=] __device__(Index i) {
    const Index place = indices[i];
    const bool inside = place >= 0 && place < count;
    check(inside, place);
    if (inside) x_grad[i / k * count + place] = values_grad[i];
  });
  cuda::ValueCheck::finish(ctx);
}

}  // namespace opsmith::ops
