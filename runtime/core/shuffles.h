// Transposes of a few elements. They use vectors of four, since wider shuffles cross the halves of
// a register and are slower.
#pragma once

#include <cstring>

#include "opsmith/dtype.h"

namespace opsmith {

template <typename T>
using Four [[gnu::vector_size(4 * sizeof(T))]] = T;

template <typename T>
[[gnu::always_inline]] inline void transpose_four(const T* source, Index source_stride, T* target,
                                                  Index target_stride) {
  Four<T> in[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&in[i], source + i * source_stride, sizeof(in[i]));
  const Four<T> a = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
  const Four<T> b = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Four<T> c = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
  const Four<T> d = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Four<T> out[4] = {
      __builtin_shufflevector(a, c, 0, 1, 4, 5), __builtin_shufflevector(a, c, 2, 3, 6, 7),
      __builtin_shufflevector(b, d, 0, 1, 4, 5), __builtin_shufflevector(b, d, 2, 3, 6, 7)};
  for (int i = 0; i < 4; ++i) std::memcpy(target + i * target_stride, &out[i], sizeof(out[i]));
}

// Elements k0 to k3 of the twelve in three vectors.
template <int k0, int k1, int k2, int k3, typename V>
[[gnu::always_inline]] inline V pick(const V* in) {
  const V low = __builtin_shufflevector(in[0], in[1], k0 % 8, k1 % 8, k2 % 8, k3 % 8);
  return __builtin_shufflevector(low, in[2], k0 < 8 ? 0 : k0 - 4, k1 < 8 ? 1 : k1 - 4,
                                 k2 < 8 ? 2 : k2 - 4, k3 < 8 ? 3 : k3 - 4);
}

// Where element `i` of the result comes from, when `kRows` rows of `kColumns` are transposed.
template <int kRows, int kColumns>
constexpr int source_of(int i) {
  return i < kRows * kColumns ? i % kRows * kColumns + i / kRows : 0;
}

// Four dense rows of fewer than four elements are a few whole vectors, which shuffles rearrange.
template <int kRows, int kColumns, typename T>
[[gnu::always_inline]] inline void transpose_narrow(const T* source, Index source_stride, T* target,
                                                    Index target_stride) {
  constexpr int kVectors = kRows * kColumns / 4;
  constexpr auto kFrom = source_of<kRows, kColumns>;
  Four<T> in[3] = {};
  for (int i = 0; i < kVectors; ++i) std::memcpy(&in[i], source + i * source_stride, sizeof(in[i]));
  const Four<T> out[] = {pick<kFrom(0), kFrom(1), kFrom(2), kFrom(3)>(in),
                         pick<kFrom(4), kFrom(5), kFrom(6), kFrom(7)>(in),
                         pick<kFrom(8), kFrom(9), kFrom(10), kFrom(11)>(in)};
  for (int i = 0; i < kVectors; ++i)
    std::memcpy(target + i * target_stride, &out[i], sizeof(out[i]));
}

template <typename T>
void split_pairs(const T* pairs, Index count, T* first, T* second) {
  Index i = 0;
  for (; i + 4 <= count; i += 4)
    transpose_narrow<4, 2>(pairs + 2 * i, 4, first + i, second - first);
  for (; i < count; ++i) first[i] = pairs[2 * i], second[i] = pairs[2 * i + 1];
}

template <typename T>
void join_pairs(const T* first, const T* second, Index count, T* pairs) {
  Index i = 0;
  for (; i + 4 <= count; i += 4)
    transpose_narrow<2, 4>(first + i, second - first, pairs + 2 * i, 4);
  for (; i < count; ++i) pairs[2 * i] = first[i], pairs[2 * i + 1] = second[i];
}

}  // namespace opsmith
