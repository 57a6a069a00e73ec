#include "ops/min.h"

#include "reduce/reduce.h"

namespace opsmith::ops {

template <typename T>
void min(const CpuContext& ctx, const MinArgs<T>& args) {
  kernels::reduce<sdk::Picking</*kLargest=*/false>>(ctx, args);
}

}  // namespace opsmith::ops
