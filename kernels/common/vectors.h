// Vector helpers that several families of kernels share.
#pragma once

#include "opsmith/integers.h"
#include "opsmith/simd.h"

namespace opsmith::kernels {

// A full vector of the type that T is computed in.
template <typename T>
using Vector = simd::Vec<Acc<T>, simd::kLanes<T>>;

// The size of the fewest equal pieces of `size` that are at most `limit`.
constexpr Index even_piece(Index size, Index limit) {
  return size <= limit ? size : ceil_div(size, ceil_div(size, limit));
}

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

// Whether load_first is as fast as a whole load.
template <typename T>
inline constexpr bool kHasMaskedLoad = OPSMITH_SIMD_X86 >= 3 && sizeof(T) >= 4;

// A vector that starts with `count` values, at most its size, and ends with zeros.
template <typename T>
OPSMITH_INLINE Vector<T> load_first(const T* from, Index count) {
  constexpr int kN = simd::kLanes<T>;
  if constexpr (kHasMaskedLoad<T>) {
    using Words [[maybe_unused]] = Vector<std::int32_t>;
    [[maybe_unused]] const auto words = static_cast<int>(count * (sizeof(T) / 4));
#if OPSMITH_SIMD_X86 == 3
    const auto inside = simd::iota<std::int32_t, Words::kSize>() < words;
    const auto* address = reinterpret_cast<const Words::Raw*>(from);
    return __builtin_bit_cast(Vector<T>, __builtin_ia32_maskloadd256(address, inside.raw));
#elif OPSMITH_SIMD_X86 == 4
    const auto* address = reinterpret_cast<const int*>(from);
    return __builtin_bit_cast(
        Vector<T>, __builtin_ia32_loaddqusi512_mask(address, Words::Raw{}, (1U << words) - 1));
#endif
  } else {
    if (count == kN) return simd::load<kN>(from);
    T padded[kN] = {};
    copy_few<kN>(padded, from, count);
    return simd::load<kN>(padded);
  }
}

// As load_first, but `count` may be more than a vector holds.
template <typename T>
OPSMITH_INLINE Vector<T> load_up_to(const T* from, Index count) {
  constexpr int kN = simd::kLanes<T>;
  return count >= kN ? simd::load<kN>(from) : load_first(from, count);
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

template <int N, int kSpan, int kHalf>
constexpr int swapped_lane(int i) {
  return ((i & kSpan) != 0 ? N + i - kSpan : i) + kHalf * kSpan;
}

// Lane i of the result combines all the lanes of vectors[i], of which there are N.
template <int kSpan = 1, typename T, int N, typename Combine>
OPSMITH_INLINE simd::Vec<T, N> across_each(const simd::Vec<T, N>* vectors, const Combine& combine) {
  if constexpr (kSpan == N) {
    return *vectors;
  } else {
    const auto a = across_each<2 * kSpan>(vectors, combine);
    const auto b = across_each<2 * kSpan>(vectors + kSpan, combine);
    return combine(shuffle<swapped_lane<N, kSpan, 0>>(a, b),
                   shuffle<swapped_lane<N, kSpan, 1>>(a, b));
  }
}

}  // namespace opsmith::kernels
