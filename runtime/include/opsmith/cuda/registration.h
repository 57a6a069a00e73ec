// What a generated .cu file needs to put an op's CUDA kernels in its table.
#pragma once

#include "opsmith/cuda/context.h"
#include "opsmith/entry.h"
#include "opsmith/kernel_table.h"

namespace opsmith {

template <void (*Kernel)(const CudaContext&, RawArgs), typename... Types>
constexpr OpsmithKernel cuda_kernel() {
  return {kOpsmithCuda, dtype_key<Types...>(), run_guarded<CudaContext, Kernel>};
}

}  // namespace opsmith

// The other arguments are the op's kernels.
#define OPSMITH_REGISTER_CUDA_KERNELS(op, ...)                \
  namespace opsmith::entries::OPSMITH_NAMESPACE {             \
  extern const OpsmithKernel cuda_##op[] = {__VA_ARGS__, {}}; \
  }                                                           \
  static_assert(true)
