#include "ops/uniform_random.h"

#include "random/philox.h"
#include "random/uniform_range.h"

namespace opsmith::ops {

template <typename T>
void uniform_random(const CpuContext& ctx, const UniformRandomArgs<T>& args) {
  using V = kernels::Vector<T>;
  constexpr int kN = simd::kLanes<T>;
  const kernels::UniformRange<T> range(ctx, args.low, args.high);
  kernels::generate(ctx, args.seed, args.out, /*cost=*/2, [=](const auto* bits, T* out) {
    for (Index i = 0; i < kernels::kBatchSize<T>; i += kN) {
      const V value = range.stretch(kernels::unit_interval(simd::load<kN>(bits + i)));
      simd::store(out + i, simd::where(value < range.first, V(range.first),
                                       simd::minimum(V(range.last), value)));
    }
  });
}

}  // namespace opsmith::ops
