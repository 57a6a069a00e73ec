#include "ops/uniform_random.h"

#include "random/philox.cuh"
#include "random/uniform_range.h"

namespace opsmith::ops {

template <typename T>
void uniform_random(const CudaContext& ctx, const UniformRandomArgs<T>& args) {
  using Bits = kernels::BlockBits<T>;
  const kernels::UniformRange<T> range(ctx, args.low, args.high);
  kernels::generate(ctx, args.seed, args.out, [=] __device__(Bits bits) {
    // As many of the low bits as a float holds exactly.
    constexpr auto kSteps = typename Bits::Element{1} << (sizeof(T) == 8 ? 53 : 24);
    cuda::Vec<Acc<T>, Bits::kSize> values;
    OPSMITH_UNROLL()
    for (int i = 0; i < Bits::kSize; ++i) {
      const Acc<T> value =
          range.stretch(static_cast<Acc<T>>(bits[i] & (kSteps - 1)) * (Acc<T>{1} / kSteps));
      values[i] = value < range.first ? range.first : cuda::scalar::minimum(range.last, value);
    }
    return values;
  });
}

}  // namespace opsmith::ops
