#include "ops/mean.h"

#include "reduce/reduce.cuh"

namespace opsmith::ops {

template <typename T>
void mean(const CudaContext& ctx, const MeanArgs<T>& args) {
  kernels::reduce(ctx, kOpsmithReduceMean, args);
}

}  // namespace opsmith::ops
