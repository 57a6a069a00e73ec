#include "ops/sums.h"

#include "common/vectors.h"

namespace opsmith::ops {

template <typename T>
void sums(const CpuContext& ctx, const SumsArgs<T>& args) {
  constexpr int kN = simd::kLanes<T>;
  constexpr int kVectors = 8;
  constexpr Index kBlock = Index{kVectors} * kN;
  const Index size = args.out.size();
  const auto add_block = [&](Index at) {
    kernels::Vector<T> totals[kVectors];
    const T* x = &args.xs[0][at];
    kernels::unroll<kVectors>([&](Index v) { totals[v] = simd::load<kN>(x + v * kN); });
    for (Index i = 1; i < args.xs.size(); ++i) {
      x = &args.xs[i][at];
      kernels::unroll<kVectors>(
          [&](Index v) { totals[v] = totals[v] + simd::load<kN>(x + v * kN); });
    }
    T* out = &args.out[at];
    kernels::unroll<kVectors>([&](Index v) { simd::store(out + v * kN, totals[v]); });
  };
  ctx.parallel_for(size / kBlock, /*cost=*/kBlock * args.xs.size(), [&](Index begin, Index end) {
    for (Index block = begin; block < end; ++block) add_block(block * kBlock);
  });
  for (Index at = size / kBlock * kBlock; at < size; at += kN) {
    auto total = kernels::load_up_to(&args.xs[0][at], size - at);
    for (Index i = 1; i < args.xs.size(); ++i) {
      total = total + kernels::load_up_to(&args.xs[i][at], size - at);
    }
    kernels::store_up_to(&args.out[at], total, size - at);
  }
}

template <typename T>
void sums_grad(const CpuContext& ctx, const SumsGradArgs<T>& args) {
  ctx.parallel_for(args.out_grad.size(), /*cost=*/args.xs_grad.size(), [&](Index begin, Index end) {
    for (Index i = 0; i < args.xs_grad.size(); ++i) {
      if (const Out<T> x_grad = args.xs_grad[i]) {
        __builtin_memcpy(&x_grad[begin], &args.out_grad[begin], (end - begin) * sizeof(T));
      }
    }
  });
}

}  // namespace opsmith::ops
