// Products of batches of matrices, through cuBLAS. blas.cu instantiates them for the floating
// types.
#pragma once

#include "linalg/products.h"
#include "opsmith/cuda/context.h"

namespace opsmith::kernels {

// c = a b, summed over the batch axes that the dense `c` lacks. Half types accumulate in float32.
template <typename T>
void multiply_batches(const CudaContext& ctx, const Batch<const T>& a, const Batch<const T>& b,
                      const Batch<T>& c);

}  // namespace opsmith::kernels
