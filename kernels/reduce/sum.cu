#include "ops/sum.h"

#include "reduce/reduce.cuh"

namespace opsmith::ops {

template <typename T>
void sum(const CudaContext& ctx, const SumArgs<T>& args) {
  kernels::reduce(ctx, kOpsmithReduceSum, args);
}

}  // namespace opsmith::ops
