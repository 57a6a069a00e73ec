// What `sequence_pool` means on every device.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::kernels {

// What the sum or the maximum of `count` rows is divided by.
template <typename A, typename PoolType>
constexpr A pool_divisor(PoolType type, Index count) {
  if (type == PoolType::kSqrt) return static_cast<A>(__builtin_sqrt(static_cast<double>(count)));
  return static_cast<A>(type == PoolType::kAverage ? count : 1);
}

}  // namespace opsmith::kernels
