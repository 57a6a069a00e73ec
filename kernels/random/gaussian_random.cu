#include "ops/gaussian_random.h"

#include "random/box_muller.h"
#include "random/philox.cuh"

namespace opsmith::kernels {

struct ScalarMath {
  template <typename A, typename T>
  __device__ static A cast(T x) {
    return static_cast<A>(x);
  }
  template <typename T>
  __device__ static T sqrt(T x) {
    return cuda::scalar::sqrt(x);
  }
  template <typename T>
  __device__ static T where(bool mask, T a, T b) {
    return mask ? a : b;
  }
  template <typename T>
  __device__ static T raw(T x) {
    return x;
  }
};

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void gaussian_random(const CudaContext& ctx, const GaussianRandomArgs<T>& args) {
  using Bits = kernels::BlockBits<T>;
  const auto centre = static_cast<Acc<T>>(args.mean);
  const auto spread = static_cast<Acc<T>>(args.std_);
  kernels::generate(ctx, args.seed, args.out, [=] __device__(Bits bits) {
    cuda::Vec<Acc<T>, Bits::kSize> values;
    // Each two neighbouring elements share a radius and an angle.
    OPSMITH_UNROLL()
    for (int i = 0; i < Bits::kSize; i += 2) {
      const auto pair = kernels::box_muller<kernels::ScalarMath, Acc<T>>(bits[i], bits[i + 1]);
      values[i] = pair.first * spread + centre;
      values[i + 1] = pair.second * spread + centre;
    }
    return values;
  });
}

}  // namespace opsmith::ops
