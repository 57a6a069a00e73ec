#include "ops/top_k.h"

#include "common/bytes.h"
#include "lookup/selector.h"

namespace opsmith::ops {

template <typename T>
void top_k(const CpuContext& ctx, const TopKArgs<T>& args) {
  if (args.k == 0) return;
  const Index cost = 200 + 2 * args.N + 200 * args.k;
  ctx.parallel_for(args.x.rows(), cost, [&](Index begin, Index end) {
    const kernels::Selector<T> selector(ctx, args.N, args.k);
    for (Index row = begin; row < end; ++row) {
      selector.select(&args.x[row * args.N], &args.values[row * args.k],
                      &args.indices[row * args.k]);
    }
  });
}

template <typename T>
void top_k_grad(const CpuContext& ctx, const TopKGradArgs<T>& args) {
  const Index cost = kernels::copy_cost(args.N * sizeof(T)) + 10 * args.k;
  ctx.parallel_for(args.x_grad.rows(), cost, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      T* x_grad = &args.x_grad[row * args.N];
      kernels::clear_run(x_grad, args.N);
      for (Index i = row * args.k; i < (row + 1) * args.k; ++i) {
        const Index at = args.indices[i];
        if (at < 0 || at >= args.N) ctx.fail("the index {} lies outside a row of {}", {at, args.N});
        x_grad[at] = args.values_grad[i];
      }
    }
  });
}

}  // namespace opsmith::ops
