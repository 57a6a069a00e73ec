#include "ops/dropout.h"

#include "random/keep_rule.h"
#include "random/philox.cuh"

namespace opsmith::kernels {

// A thread takes whole blocks of the random stream, and at least one full access of the tensor.
template <typename T>
struct Drop {
  static constexpr int kN = static_cast<int>(most(4, cuda::kLanes<T>));

  const std::int64_t* seed;
  const T* x;
  T* out;
  Index size;
  bool aligned;
  std::uint32_t threshold;
  Acc<T> scale;

  __device__ void operator()(Index vector) const {
    const Index at = vector * kN;
    const bool is_whole = aligned && at + kN <= size;
    cuda::Vec<Acc<T>, kN> values(0);
    if (is_whole) values = cuda::load<kN>(x + at);
    OPSMITH_UNROLL()
    for (int first = 0; first < kN; first += 4) {
      const auto bits = philox(seed, (at + first) / 4);
      OPSMITH_UNROLL()
      for (int i = first; i < first + 4; ++i) {
        const Acc<T> factor = (bits[i - first] & (kDropoutSteps - 1)) >= threshold ? scale : 0;
        values[i] *= factor;
        if (!is_whole && at + i < size) out[at + i] = x[at + i] * factor;
      }
    }
    if (is_whole) cuda::store(out + at, values);
  }
};

template <typename Args, typename T>
void drop(const CudaContext& ctx, const Args& args, In<T> x, Out<T> out) {
  constexpr int kN = Drop<T>::kN;
  if (!args.training || args.p == 0) return ctx.copy(x.tensor(), out.tensor());
  const bool aligned = cuda::is_aligned<kN>(x.data()) && cuda::is_aligned<kN>(out.data());
  ctx.for_each(ceil_div(out.size(), kN),
               Drop<T>{args.seed.data(), x.data(), out.data(), out.size(), aligned,
                       static_cast<std::uint32_t>(dropout_threshold(args.p)),
                       static_cast<Acc<T>>(dropout_scale(args.p))});
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void dropout(const CudaContext& ctx, const DropoutArgs<T>& args) {
  kernels::drop(ctx, args, args.x, args.out);
}

template <typename T>
void dropout_grad(const CudaContext& ctx, const DropoutGradArgs<T>& args) {
  kernels::drop(ctx, args, args.out_grad, args.x_grad);
}

}  // namespace opsmith::ops
