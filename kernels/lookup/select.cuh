// Finds the k largest elements of a run, in no order, with one block. The run has at least as
// many elements as the block has threads.
#pragma once

#include "lookup/rank_key.h"
#include "lookup/sort.cuh"

namespace opsmith::kernels {

// Sorts before the entries of all that `top_k` puts after it.
template <typename T>
__device__ Entry entry_of(T value, Index place) {
  return {~Index{rank_key(value)}, place};
}

// An element as `top_k` orders it: the best has the least key, and then the least place.
template <typename Key>
struct Ranked {
  Key key;
  unsigned place;
};

// Finds where the best `wanted` of some elements end, a byte at a time: first of the key, and then,
// if that is tied, of the place. It stops once all that agree so far are among them.
template <typename Key>
class Cutoff {
 public:
  // All threads of the block must call it. at(i) gives a Ranked.
  template <typename At>
  __device__ Cutoff(unsigned count, unsigned wanted, const At& at) {
    __shared__ unsigned bins[kBins];
    __shared__ Choice choice;
    for (int left = 8 * sizeof(Key) + 32;;) {
      left -= 8;
      const bool by_key = left >= 32;
      const int shift = by_key ? left - 32 : left;
      for (unsigned i = threadIdx.x; i < kBins; i += blockDim.x) bins[i] = 0;
      __syncthreads();
      OPSMITH_UNROLL(4)
      for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const Ranked<Key> own = at(i);
        if ((own.key & mask_.key) != last_.key || (own.place & mask_.place) != last_.place)
          continue;
        atomicAdd(&bins[(by_key ? own.key >> shift : own.place >> shift) & 0xffU], 1U);
      }
      __syncthreads();
      if (cuda::thread() < cuda::kWarp) choose(bins, wanted, choice);
      __syncthreads();
      if (by_key) {
        last_.key |= Key{choice.bin} << shift;
        mask_.key |= Key{0xff} << shift;
      } else {
        last_.place |= choice.bin << shift;
        mask_.place |= 0xffU << shift;
      }
      if (choice.takes_all) return;
      wanted = choice.wanted;
    }
  }

  __device__ bool admits(const Ranked<Key>& own) const {
    const Key key = own.key & mask_.key;
    return key < last_.key || (key == last_.key && (own.place & mask_.place) <= last_.place);
  }

 private:
  static constexpr int kBins = 256;

  struct Choice {
    unsigned bin;
    unsigned wanted;  // Of the elements in it.
    bool takes_all;
  };

  // For the first warp: finds the bin that holds the element of rank `wanted`, counting from 1.
  __device__ static void choose(const unsigned* bins, unsigned wanted, Choice& choice) {
    constexpr int kEach = kBins / cuda::kWarp;
    const int lane = cuda::thread();
    unsigned own = 0;
    for (int i = 0; i < kEach; ++i) own += bins[lane * kEach + i];
    unsigned before = own;
    for (int distance = 1; distance < cuda::kWarp; distance *= 2) {
      const unsigned other = __shfl_up_sync(~0U, before, distance);
      before += lane >= distance ? other : 0;
    }
    before -= own;
    for (unsigned bin = lane * kEach; bin < (lane + 1U) * kEach; before += bins[bin++]) {
      if (before < wanted && wanted <= before + bins[bin]) {
        choice = {bin, wanted - before, wanted == before + bins[bin]};
      }
    }
  }

  Ranked<Key> last_{0, 0};
  Ranked<Key> mask_{0, 0};
};

template <typename T>
struct Select {
  using Key = std::make_unsigned_t<RankKey<T>>;
  static constexpr unsigned kMostCandidates = 2 * cuda::kMostThreads;
  static constexpr int kAtOnce = 8;

  const T* x;
  Entry* entries;
  Index count;
  Index parts;  // Of each row. The last one has the elements that are left over.
  Index k;

  __device__ static Ranked<Key> ranked(T value, unsigned place) {
    return {static_cast<Key>(rank_key(value)) ^ (~Key{0} >> 1U), place};
  }

  // Visits this thread's elements in order, with several loads in flight.
  template <typename Visit>
  __device__ static void each(const T* run, unsigned length, const Visit& visit) {
    for (unsigned first = threadIdx.x; first < length; first += kAtOnce * blockDim.x) {
      T values[kAtOnce];
      OPSMITH_UNROLL()
      for (unsigned j = 0; j < kAtOnce; ++j) {
        const unsigned i = first + j * blockDim.x;
        values[j] = run[i < length ? i : first];
      }
      OPSMITH_UNROLL()
      for (unsigned j = 0; j < kAtOnce; ++j) {
        if (const unsigned i = first + j * blockDim.x; i < length) visit(ranked(values[j], i));
      }
    }
  }

  // The k best of the threads' own best elements rule out nearly all others, in two passes over
  // the run. Gives the number of those that are left, which may be more than `candidates` holds.
  __device__ unsigned shortlist(const T* run, unsigned length, Ranked<Key>* candidates) const {
    __shared__ unsigned found;
    Ranked<Key> best = ranked(run[threadIdx.x], threadIdx.x);
    each(run, length, [&](const Ranked<Key>& own) { best = own.key < best.key ? own : best; });
    if (cuda::thread() == 0) found = 0;
    const Cutoff<Key> bound(blockDim.x, static_cast<unsigned>(k), [&](unsigned) { return best; });
    each(run, length, [&](const Ranked<Key>& own) {
      if (!bound.admits(own)) return;
      if (const unsigned slot = atomicAdd(&found, 1U); slot < kMostCandidates)
        candidates[slot] = own;
    });
    __syncthreads();
    return found;
  }

  __device__ void operator()() const {
    __shared__ Ranked<Key> candidates[kMostCandidates];
    __shared__ unsigned taken;
    const Index part = cuda::block() % parts;
    const Index first = part * (count / parts);
    const auto length = static_cast<unsigned>(part + 1 == parts ? count - first : count / parts);
    const T* run = x + cuda::block() / parts * count + first;
    if (cuda::thread() == 0) taken = 0;

    const unsigned listed = 2 * k <= blockDim.x ? shortlist(run, length, candidates) : ~0U;
    const bool is_listed = listed <= kMostCandidates;
    const unsigned size = is_listed ? listed : length;
    const auto at = [&](unsigned i) { return is_listed ? candidates[i] : ranked(run[i], i); };
    const Cutoff<Key> cutoff(size, static_cast<unsigned>(k), at);
    for (unsigned i = threadIdx.x; i < size; i += blockDim.x) {
      if (const Ranked<Key> own = at(i); cutoff.admits(own)) {
        entries[cuda::block() * k + atomicAdd(&taken, 1U)] =
            entry_of(run[own.place], first + own.place);
      }
    }
  }
};

}  // namespace opsmith::kernels
