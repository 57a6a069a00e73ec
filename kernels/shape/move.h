// The CPU's ways to move elements, whatever their type.
#pragma once

#include "opsmith/context.h"
#include "shape/strided.h"

namespace opsmith::kernels {

// Between views of one shape that do not overlap.
void copy(const CpuContext& ctx, const Strided& source, const Strided& target);

void clear(const CpuContext& ctx, void* data, Index bytes);

// From the parts to the whole, and back.
void join(const CpuContext& ctx, const Joined& joined);
void part(const CpuContext& ctx, const Joined& joined);

}  // namespace opsmith::kernels
