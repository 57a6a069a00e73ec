// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
//
// An op's (seed, counter) names a stream of 32-bit words. Words 4i to 4i + 3 are Philox's output
// for the key `seed` and the 128-bit counter whose low half is i and whose high half is `counter`.
#pragma once

#include "common/vectors.h"
#include "opsmith/args.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

class Philox {
 public:
  static constexpr Index kBatchWords = 128;

  explicit Philox(In<std::int64_t> seed) : key_(seed[0]), counter_(seed[1]) {}

  // Writes kBatchWords words of the stream, from word `batch * kBatchWords` on.
  [[gnu::flatten]] void fill(Index batch, void* words) const {
    constexpr Index kBlocks = kBatchWords / 4;
    for (Index block = 0; block < kBlocks; block += Index{kChains} * kN) {
      State states[kChains];
      unroll<kChains>([&](Index i) { states[i] = start(batch * kBlocks + block + i * kN); });
      unroll<kRounds>([&](Index round) {
        unroll<kChains>([&](Index i) { states[i] = mix(states[i], round); });
      });
      unroll<kChains>([&](Index i) {
        store(static_cast<std::int64_t*>(words) + 2 * (block + i * kN), states[i]);
      });
    }
  }

 private:
  static constexpr int kRounds = 10;
  // Independent states hide the latency of the multiplications.
  static constexpr int kChains = 2;
  static constexpr int kN = simd::kLanes<std::int64_t>;

  // A word is the low half of a lane, which leaves room for a product. The high half is junk.
  using Words = simd::detail::Raw<std::uint64_t, kN>;
  struct State {
    Words w0, w1, w2, w3;
  };

  // GCC 12 does not find this instruction by itself.
  static Words widening_multiply(Words words, std::uint32_t factor) {
#if OPSMITH_SIMD_X86 >= 2 && !defined(__clang__)
    using Halves = simd::detail::Raw<int, 2 * kN>;
    const auto a = __builtin_bit_cast(Halves, words);
    const auto b = __builtin_bit_cast(Halves, Words{} + factor);
#if OPSMITH_SIMD_X86 == 2
    return __builtin_bit_cast(Words, __builtin_ia32_pmuludq128(a, b));
#elif OPSMITH_SIMD_X86 == 3
    return __builtin_bit_cast(Words, __builtin_ia32_pmuludq256(a, b));
#else
    const simd::detail::Raw<long long, kN> unused{};
    return __builtin_bit_cast(Words, __builtin_ia32_pmuludq512_mask(a, b, unused, -1));
#endif
#else
    return (words & 0xffffffffU) * factor;
#endif
  }

  State start(Index first_block) const {
    const auto blocks = __builtin_bit_cast(Words, simd::iota<Index, kN>() + first_block);
    return {blocks, blocks >> 32, Words{} + counter_, Words{} + (counter_ >> 32)};
  }

  State mix(const State& state, std::uint64_t round) const {
    const Words first = widening_multiply(state.w0, 0xD2511F53U);
    const Words second = widening_multiply(state.w2, 0xCD9E8D57U);
    return {(second >> 32) ^ (state.w1 ^ (key_ + round * 0x9E3779B9U)), second,
            (first >> 32) ^ (state.w3 ^ ((key_ >> 32) + round * 0xBB67AE85U)), first};
  }

  static void store(std::int64_t* to, const State& state) {
    const auto join = [](Words low, Words high) {
      return __builtin_bit_cast(Vector<std::int64_t>, (low & 0xffffffffU) | high << 32);
    };
    const auto front = join(state.w0, state.w1);
    const auto back = join(state.w2, state.w3);
    simd::store(to, zip<0>(front, back));
    simd::store(to + kN, zip<1>(front, back));
  }

  std::uint64_t key_;
  std::uint64_t counter_;
};

// The random bits of one element of type T: a word, or for float64 two, the first the low half.
template <typename T>
using Bits = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

// As many of the low bits as a float holds exactly, as a fraction in [0, 1).
template <typename I, int N>
auto unit_interval(simd::Vec<I, N> bits) {
  using A = std::conditional_t<sizeof(I) == 8, double, float>;
  constexpr I kSteps = I{1} << (sizeof(I) == 8 ? 53 : 24);
  return simd::cast<A>(bits & (kSteps - 1)) * (1 / static_cast<A>(kSteps));
}

template <typename T>
inline constexpr Index kBatchSize = Philox::kBatchWords * 4 / sizeof(Bits<T>);

// Fills `out` by calling body(bits, values), which makes kBatchSize<T> values from the bits of as
// many elements. `cost` is the body's, for each element.
template <typename T, typename Body>
void generate(const CpuContext& ctx, In<std::int64_t> seed, Out<T> out, Index cost,
              const Body& body) {
  constexpr Index kSize = kBatchSize<T>;
  constexpr Index kPhiloxCost = 5 * Philox::kBatchWords;
  const Philox philox(seed);
  const Index size = out.size();
  ctx.parallel_for(ceil_div(size, kSize), kPhiloxCost + cost * kSize, [&](Index begin, Index end) {
    alignas(64) Bits<T> bits[kSize];
    T last[kSize];
    for (Index batch = begin; batch < end; ++batch) {
      const Index at = batch * kSize;
      const bool is_whole = at + kSize <= size;
      philox.fill(batch, bits);
      body(bits, is_whole ? &out[at] : last);
      if (!is_whole) __builtin_memcpy(&out[at], last, (size - at) * sizeof(T));
    }
  });
}

}  // namespace opsmith::kernels
