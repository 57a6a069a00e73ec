#include "ops/min.h"

#include "reduce/reduce.cuh"

namespace opsmith::ops {

template <typename T>
void min(const CudaContext& ctx, const MinArgs<T>& args) {
  kernels::reduce(ctx, kOpsmithReduceMin, args);
}

}  // namespace opsmith::ops
