// Arithmetic on sizes, for host and device. <algorithm> takes longer to parse than most kernels
// take to compile.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith {

OPSMITH_HOST_DEVICE constexpr Index least(Index a, Index b) { return a < b ? a : b; }
OPSMITH_HOST_DEVICE constexpr Index most(Index a, Index b) { return a > b ? a : b; }
OPSMITH_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
OPSMITH_HOST_DEVICE constexpr Index round_up(Index a, Index step) {
  return ceil_div(a, step) * step;
}

}  // namespace opsmith
