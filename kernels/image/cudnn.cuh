// Convolutions through cuDNN 9, whose few declarations are here so that a build needs none of it.
#pragma once

#include <array>

#include "opsmith/cuda/context.h"

namespace opsmith::kernels {

// Dense NCHW tensors, none of them empty.
struct Convolution {
  DType dtype;
  std::array<Index, 4> x, filter, out;
  std::array<Index, 2> stride, padding, dilation;
  Index groups;

  auto operator<=>(const Convolution&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Which tensor is computed from the other two: `out`, or the gradient of `x` or of the filter.
enum class ConvResult { kOut, kXGrad, kFilterGrad };

// The algorithm follows from the shapes alone, and always gives the same bits.
void convolve(const CudaContext& ctx, const Convolution& convolution, ConvResult result,
              const void* x, const void* filter, const void* out, bool accumulate = false);

}  // namespace opsmith::kernels
