// Vector helpers that several families of kernels share.
#pragma once

#include "opsmith/simd.h"

namespace opsmith::kernels {

// A full vector of the type that T is computed in.
template <typename T>
using Vector = simd::Vec<Acc<T>, simd::kLanes<T>>;

// <algorithm> takes longer to parse than most kernels take to compile.
constexpr Index least(Index a, Index b) { return a < b ? a : b; }
constexpr Index most(Index a, Index b) { return a > b ? a : b; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index step) { return ceil_div(a, step) * step; }

// Calls body(0) to body(N - 1) in line, so that arrays which it indexes can live in registers.
template <int N, typename Body>
OPSMITH_INLINE void unroll(const Body& body) {
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) body(i);
}

// Copies fewer than N values, where N is a power of two, without the cost of calling memcpy.
template <int N, typename T>
OPSMITH_INLINE void copy_few(T* to, const T* from, Index count) {
  if constexpr (N > 1) {
    const Index taken = count & (N / 2);
    if (taken != 0) __builtin_memcpy(to, from, N / 2 * sizeof(T));
    copy_few<N / 2>(to + taken, from + taken, count);
  }
}

// A vector that starts with `count` values, or is full if there are more; the rest are zero.
template <typename T>
OPSMITH_INLINE Vector<T> load_up_to(const T* from, Index count) {
  constexpr int kN = simd::kLanes<T>;
  if (count >= kN) return simd::load<kN>(from);
  T padded[kN] = {};
  copy_few<kN>(padded, from, count);
  return simd::load<kN>(padded);
}

// Writes the first `count` lanes, or all if there are fewer.
template <typename T, typename U, int N>
OPSMITH_INLINE void store_up_to(T* to, simd::Vec<U, N> values, Index count) {
  if (count >= N) return simd::store(to, values);
  T all[N];
  simd::store(all, values);
  copy_few<N>(to, all, count);
}

template <typename To, typename From>
OPSMITH_INLINE void convert(To* to, const From* from, Index count) {
  for (Index i = 0; i < count; i += simd::kLanes<From>) {
    store_up_to(to + i, load_up_to(from + i, count - i), count - i);
  }
}

// Lane i of the result is lane `kPick(i)` of `a` followed by `b`.
template <int (*kPick)(int), typename T, int N>
OPSMITH_INLINE simd::Vec<T, N> shuffle(simd::Vec<T, N> a, simd::Vec<T, N> b) {
  return [&]<int... Is>(simd::detail::Indices<Is...>) {
    return simd::Vec<T, N>::from_raw(__builtin_shufflevector(a.raw, b.raw, kPick(Is)...));
  }
  (simd::detail::MakeIndices<N>{});
}

template <int N, int kHalf>
constexpr int zipped_lane(int i) {
  return i % 2 * N + kHalf * N / 2 + i / 2;
}

template <int kParity>
constexpr int unzipped_lane(int i) {
  return 2 * i + kParity;
}

// The first (0) or second (1) half of a0, b0, a1, b1, ...
template <int kHalf, typename T, int N>
OPSMITH_INLINE simd::Vec<T, N> zip(simd::Vec<T, N> a, simd::Vec<T, N> b) {
  return shuffle<zipped_lane<N, kHalf>>(a, b);
}

// The even (0) or odd (1) lanes of `a` followed by `b`.
template <int kParity, typename T, int N>
OPSMITH_INLINE simd::Vec<T, N> unzip(simd::Vec<T, N> a, simd::Vec<T, N> b) {
  return shuffle<unzipped_lane<kParity>>(a, b);
}

}  // namespace opsmith::kernels
