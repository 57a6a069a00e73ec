// Copies and clears runs of bytes. A short run costs less than a call of memcpy would.
#pragma once

#include "common/vectors.h"

namespace opsmith::kernels {

OPSMITH_INLINE void copy_bytes(void* target, const void* source, Index bytes) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(source);
  // The last move may overlap the one before it.
  const auto in_moves_of = [&]<Index kSize>() {
    for (Index i = 0; i < bytes - kSize; i += kSize) __builtin_memcpy(to + i, from + i, kSize);
    __builtin_memcpy(to + bytes - kSize, from + bytes - kSize, kSize);
  };
  if (bytes > 1024) {
    __builtin_memcpy(to, from, bytes);
  } else if (bytes >= 64) {
    in_moves_of.template operator()<64>();
  } else if (bytes >= 16) {
    in_moves_of.template operator()<16>();
  } else if (bytes >= 4) {
    in_moves_of.template operator()<4>();
  } else if (bytes > 0) {
    in_moves_of.template operator()<1>();
  }
}

template <typename T>
OPSMITH_INLINE void copy_run(T* to, const T* from, Index count) {
  copy_bytes(to, from, count * Index{sizeof(T)});
}

template <typename T>
OPSMITH_INLINE void clear_run(T* to, Index count) {
  __builtin_memset(static_cast<void*>(to), 0, count * sizeof(T));
}

// What moving a run costs, in the units of parallel_for.
constexpr Index copy_cost(Index bytes) { return 16 + bytes / 4; }

}  // namespace opsmith::kernels
