// Where tensors begin.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::memory {

// A small tensor begins on a cache line, and a large one on a page. A CPU first compares addresses
// within their pages, so where an output begins just after an input, as it would after NumPy's
// usual 16 bytes, each load seems to depend on the last store, and waits for it.
constexpr Index alignment_for(Index bytes) { return bytes < 32768 ? 64 : 4096; }

}  // namespace opsmith::memory
