// What `sequence_pool` means on every device.
#pragma once

#include <cmath>

#include "opsmith/dtype.h"

namespace opsmith::kernels {

// What the sum or the maximum of `count` rows is divided by.
template <typename A, typename PoolType>
OPSMITH_HOST_DEVICE A pool_divisor(PoolType type, Index count) {
  if (type == PoolType::kSqrt) return static_cast<A>(std::sqrt(static_cast<double>(count)));
  return static_cast<A>(type == PoolType::kAverage ? count : 1);
}

}  // namespace opsmith::kernels
