// The functions that XLA calls, for every op of every library.
#pragma once

#include "hosts/jax/xla.h"

namespace opsmith::xla {

// Each serves two stages: it prepares a call site, and it runs one.
Failure* handle_on_cpu(Frame* frame) noexcept;
Failure* handle_on_cuda(Frame* frame) noexcept;

}  // namespace opsmith::xla
