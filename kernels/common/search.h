// Binary search, for host and device.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::kernels {

// The first index in [0, count) for which `is_past` holds, or `count`. It must hold from there on.
template <typename Test>
OPSMITH_HOST_DEVICE Index first_where(Index count, const Test& is_past) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (is_past(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace opsmith::kernels
