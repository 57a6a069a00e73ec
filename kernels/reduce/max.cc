#include "ops/max.h"

#include "reduce/reduce.h"

namespace opsmith::ops {

template <typename T>
void max(const CpuContext& ctx, const MaxArgs<T>& args) {
  kernels::reduce<sdk::Picking</*kLargest=*/true>>(ctx, args);
}

}  // namespace opsmith::ops
