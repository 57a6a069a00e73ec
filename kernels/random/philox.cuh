// The stream of random words that philox.h defines, one block of four to a thread.
#pragma once

#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::kernels {

// Words 4 * block to 4 * block + 3. `seed` points to the (seed, counter) on the device.
__device__ inline cuda::Vec<std::uint32_t, 4> philox(const std::int64_t* seed, Index block) {
  const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  const auto high = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); };
  cuda::Vec<std::uint32_t, 4> w;
  w[0] = low(block), w[1] = high(block), w[2] = low(seed[1]), w[3] = high(seed[1]);
  const Index key = seed[0];
  OPSMITH_UNROLL()
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{w[0]} * 0xD2511F53U;
    const std::uint64_t second = std::uint64_t{w[2]} * 0xCD9E8D57U;
    w[0] = high(second) ^ w[1] ^ (low(key) + round * 0x9E3779B9U);
    w[2] = high(first) ^ w[3] ^ (high(key) + round * 0xBB67AE85U);
    w[1] = low(second), w[3] = low(first);
  }
  return w;
}

// The random bits of the elements that one block makes: a word each, or for float64 two.
template <typename T>
using BlockBits =
    std::conditional_t<sizeof(T) == 8, cuda::Vec<std::int64_t, 2>, cuda::Vec<std::int32_t, 4>>;

template <typename T, typename Body>
struct Generate {
  static constexpr int kN = BlockBits<T>::kSize;

  Body body;
  const std::int64_t* seed;
  T* out;
  Index size;
  bool aligned;

  __device__ void operator()(Index block) const {
    const auto values = body(bit_cast<BlockBits<T>>(philox(seed, block)));
    if (aligned && (block + 1) * kN <= size) return cuda::store(out + block * kN, values);
    OPSMITH_UNROLL()
    for (int i = 0; i < kN; ++i) {
      if (block * kN + i < size) out[block * kN + i] = values[i];
    }
  }
};

// Fills `out` by calling body(bits), which makes a vector of values from a BlockBits<T>.
template <typename T, typename Body>
void generate(const CudaContext& ctx, In<std::int64_t> seed, Out<T> out, const Body& body) {
  constexpr int kN = BlockBits<T>::kSize;
  ctx.for_each(ceil_div(out.size(), kN),
               Generate<T, Body>{body, seed.data(), out.data(), out.size(),
                                 cuda::is_aligned<kN>(out.data())});
}

}  // namespace opsmith::kernels
