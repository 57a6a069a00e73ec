#include "ops/max.h"

#include "reduce/reduce.cuh"

namespace opsmith::ops {

template <typename T>
void max(const CudaContext& ctx, const MaxArgs<T>& args) {
  kernels::reduce(ctx, kOpsmithReduceMax, args);
}

}  // namespace opsmith::ops
