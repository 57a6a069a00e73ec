#include "ops/mean.h"

#include "reduce/reduce.h"

namespace opsmith::ops {

template <typename T>
void mean(const CpuContext& ctx, const MeanArgs<T>& args) {
  kernels::reduce<sdk::Summing</*kMean=*/true>>(ctx, args);
}

}  // namespace opsmith::ops
