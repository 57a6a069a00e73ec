#include "ops/sum.h"
namespace opsmith::ops {
template <typename T>
void sum(const CpuContext& ctx, const SumArgs<T>&) {
  ctx.fail("not written");
}
}  // namespace opsmith::ops
