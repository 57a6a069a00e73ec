// Each device's ways to move elements, whatever their type.
#pragma once

#include "opsmith/context.h"
#include "shape/strided.h"

namespace opsmith {

class CudaContext;

namespace kernels {

// Between views of one shape that do not overlap.
void copy(const CpuContext& ctx, const Strided& source, const Strided& target);
void copy(const CudaContext& ctx, const Strided& source, const Strided& target);

void clear(const CpuContext& ctx, void* data, Index bytes);
void clear(const CudaContext& ctx, void* data, Index bytes);

// From the parts to the whole, and back.
void join(const CpuContext& ctx, const Joined& joined);
void join(const CudaContext& ctx, const Joined& joined);
void part(const CpuContext& ctx, const Joined& joined);
void part(const CudaContext& ctx, const Joined& joined);

}  // namespace kernels
}  // namespace opsmith
