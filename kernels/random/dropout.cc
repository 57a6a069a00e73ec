#include "ops/dropout.h"

#include "random/keep_rule.h"
#include "random/philox.h"

namespace opsmith::kernels {

// The gradient draws the mask again, which costs less than keeping it.
template <typename Args, typename T>
void drop(const CpuContext& ctx, const Args& args, const T* x, T* out, Index size) {
  if (!args.training || args.p == 0) {
    return ctx.parallel_for(size, /*cost=*/1, [=](Index begin, Index end) {
      __builtin_memcpy(out + begin, x + begin, (end - begin) * sizeof(T));
    });
  }
  constexpr Index kBatch = Philox::kBatchWords;
  constexpr int kN = simd::kLanes<T>;
  const Philox philox(args.seed);
  const std::int32_t threshold = dropout_threshold(args.p);
  const Vector<T> scale(static_cast<Acc<T>>(dropout_scale(args.p)));
  ctx.parallel_for(ceil_div(size, kBatch), 6 * kBatch, [=](Index begin, Index end) {
    alignas(64) std::int32_t bits[kBatch];
    for (Index batch = begin; batch < end; ++batch) {
      philox.fill(batch, bits);
      const Index first = batch * kBatch;
      for (Index i = first; i < least(first + kBatch, size); i += kN) {
        const auto kept = (simd::load<kN>(bits + (i - first)) & (kDropoutSteps - 1)) >= threshold;
        const auto factor = simd::where(kept, scale, Vector<T>(0));
        store_up_to(out + i, load_up_to(x + i, size - i) * factor, size - i);
      }
    }
  });
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void dropout(const CpuContext& ctx, const DropoutArgs<T>& args) {
  kernels::drop(ctx, args, args.x.data(), args.out.data(), args.out.size());
}

template <typename T>
void dropout_grad(const CpuContext& ctx, const DropoutGradArgs<T>& args) {
  kernels::drop(ctx, args, args.out_grad.data(), args.x_grad.data(), args.x_grad.size());
}

}  // namespace opsmith::ops
