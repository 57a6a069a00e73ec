// Reductions across the threads of a block, always in the same order.
#pragma once

#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::cuda {

struct Summing {
  template <typename T>
  OPSMITH_HOST_DEVICE static constexpr T identity() {
    return 0;
  }
  template <typename T>
  OPSMITH_HOST_DEVICE static T combine(T a, T b) {
    return scalar::add(a, b);
  }
};

template <bool kLargest>
struct Picking {
  template <typename T>
  OPSMITH_HOST_DEVICE static constexpr T identity() {
    return extreme<T>(!kLargest);
  }
  template <typename T>
  OPSMITH_HOST_DEVICE static T combine(T a, T b) {
    return kLargest ? scalar::maximum(a, b) : scalar::minimum(a, b);
  }
};

template <typename Kind, typename T, int N>
OPSMITH_HOST_DEVICE T across_lanes(Vec<T, N> values) {
  OPSMITH_UNROLL()
  for (int i = N - 1; i > 0; --i)
    values[(i - 1) / 2] = Kind::combine(values[(i - 1) / 2], values[i]);
  return values[0];
}

// Each `width` consecutive threads of a block: a power of two, or whole warps.
class Team {
 public:
  __device__ explicit Team(int width)
      : width_(width), index_(static_cast<int>(threadIdx.x / static_cast<unsigned>(width))) {}

  __device__ int width() const { return width_; }
  __device__ int index() const { return index_; }
  __device__ int lane() const { return thread() - index_ * width_; }

  // Gives each thread the result of its team. Every thread of the block must call it, and all of
  // a kernel's reductions must go through one Team.
  template <typename Kind, typename T>
  __device__ T reduce(T value) {
    OPSMITH_UNROLL()
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      if (distance >= width_) continue;
      value = Kind::combine(value, static_cast<T>(__shfl_xor_sync(~0U, value, distance)));
    }
    if (width_ <= kWarp) return value;
    // The two halves take turns, so that one barrier is enough.
    __shared__ Index exchange[2][kMostThreads / kWarp];
    T* warps = reinterpret_cast<T*>(exchange[turn_ ^= 1]);
    if (thread() % kWarp == 0) warps[thread() / kWarp] = value;
    __syncthreads();
    const int count = width_ / kWarp;
    const int first = index_ * count;
    value = warps[first];
    OPSMITH_UNROLL(4)
    for (int i = 1; i < count; ++i) value = Kind::combine(value, warps[first + i]);
    return value;
  }

 private:
  int width_;
  int index_;
  int turn_ = 0;
};

// A reduce primitive, as it accumulates along one row of a fused kernel.
template <typename V, typename How, bool kIsMean = false>
struct Reduction {
  using Element = typename V::Element;
  using Kind = How;

  V value{Element{}};  // The result, in every lane.
  Element partial = Kind::template identity<Element>();

  template <typename At>
  __device__ void add(const At& at, const V& values) {
    const Element updated = Kind::combine(partial, across_lanes<Kind>(values));
    partial = at.live ? updated : partial;
  }

  __device__ void finish(Element result, Index extent) {
    if constexpr (kIsMean) result = result / static_cast<Element>(extent);
    value = V(result);
  }
};

template <typename V>
using Sum = Reduction<V, Summing>;
template <typename V>
using Mean = Reduction<V, Summing, /*kIsMean=*/true>;
template <typename V>
using Max = Reduction<V, Picking<true>>;
template <typename V>
using Min = Reduction<V, Picking<false>>;

}  // namespace opsmith::cuda
