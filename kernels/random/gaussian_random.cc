#include "ops/gaussian_random.h"

#include "random/box_muller.h"
#include "random/philox.h"

namespace opsmith::kernels {

struct VectorMath {
  template <typename A>
  static auto cast(auto x) {
    return simd::cast<A>(x);
  }
  static auto sqrt(auto x) { return simd::sqrt(x); }
  static auto where(auto mask, auto a, auto b) { return simd::where(mask, a, b); }
  static auto raw(auto x) { return x.raw; }
};

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void gaussian_random(const CpuContext& ctx, const GaussianRandomArgs<T>& args) {
  using kernels::unzip;
  using kernels::zip;
  constexpr Index kN = simd::kLanes<T>;
  const auto centre = static_cast<Acc<T>>(args.mean);
  const auto spread = static_cast<Acc<T>>(args.std_);
  kernels::generate(ctx, args.seed, args.out, /*cost=*/6, [=](const auto* bits, T* out) {
    // Each two neighbouring elements share a radius and an angle.
    for (Index i = 0; i < kernels::kBatchSize<T>; i += 2 * kN) {
      const auto front = simd::load<kN>(bits + i);
      const auto back = simd::load<kN>(bits + i + kN);
      const auto pair = kernels::box_muller<kernels::VectorMath, Acc<T>>(unzip<0>(front, back),
                                                                         unzip<1>(front, back));
      simd::store(out + i, zip<0>(pair.first, pair.second) * spread + centre);
      simd::store(out + i + kN, zip<1>(pair.first, pair.second) * spread + centre);
    }
  });
}

}  // namespace opsmith::ops
