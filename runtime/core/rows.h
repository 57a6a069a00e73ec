// The host's half of a pass over rows: broadcasting, strides, short and long rows, threads and
// sums.
#pragma once

#include "opsmith/abi.h"

namespace opsmith {

// OpsmithContext::rows. It uses only the context's threads and memory, so it serves every host.
int run_rows(const OpsmithContext* context, const OpsmithRows* rows) noexcept;

}  // namespace opsmith
