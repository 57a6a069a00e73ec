#include "ops/sum.h"

#include "reduce/reduce.h"

namespace opsmith::ops {

template <typename T>
void sum(const CpuContext& ctx, const SumArgs<T>& args) {
  kernels::reduce<sdk::Summing</*kMean=*/false>>(ctx, args);
}

}  // namespace opsmith::ops
