#include "ops/uniform_random.h"

#include "random/philox.h"

namespace opsmith::kernels {

// The nearest value of T above or below `value`.
template <typename T>
T neighbour(T value, bool above) {
  using Word = std::make_unsigned_t<simd::detail::Int<sizeof(T)>>;
  if (value == 0) value = above ? 0.0F : -0.0F;
  const bool outwards = value == 0 || (value > 0) == above;
  const auto word = static_cast<Word>(__builtin_bit_cast(Word, value) + (outwards ? 1 : -1));
  return __builtin_bit_cast(T, word);
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void uniform_random(const CpuContext& ctx, const UniformRandomArgs<T>& args) {
  using A = Acc<T>;
  constexpr int kN = simd::kLanes<T>;
  const auto low = static_cast<A>(args.low);
  const auto high = static_cast<A>(args.high);
  // Rounding could leave the range, so values are kept between its first and last T.
  const A first = T(low) < args.low ? kernels::neighbour<T>(low, /*above=*/true) : T(low);
  const A last = T(high) < args.high ? T(high) : kernels::neighbour<T>(high, /*above=*/false);
  if (__builtin_isinf(A(T(low))) || __builtin_isinf(A(T(high)))) {
    ctx.fail("the range [{}, {}) is too wide for the dtype", {args.low, args.high});
  }
  if (first > last) ctx.fail("the dtype has no value in [{}, {})", {args.low, args.high});
  kernels::generate(ctx, args.seed, args.out, /*cost=*/2, [=](const auto* bits, T* out) {
    for (Index i = 0; i < kernels::kBatchSize<T>; i += kN) {
      const auto unit = kernels::unit_interval(simd::load<kN>(bits + i));
      // Unlike high - low, this cannot overflow.
      const auto value = low * (1 - unit) + high * unit;
      using V = kernels::Vector<T>;
      simd::store(out + i, simd::where(value < first, V(first), simd::minimum(V(last), value)));
    }
  });
}

}  // namespace opsmith::ops
