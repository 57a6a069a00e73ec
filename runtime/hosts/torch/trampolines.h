// A boxed kernel has no closure, so each op takes a function of its own from a fixed supply.
#pragma once

#include "hosts/torch/shim.h"

namespace opsmith::torch {

inline constexpr std::size_t kTrampolineCount = 8192;

// Each calls `land` with its own index.
extern const std::array<BoxedKernel, kTrampolineCount> kTrampolines;

void land(std::size_t index, Boxed* stack);

}  // namespace opsmith::torch
