#include "ops/mean.h"
namespace opsmith::ops {
template <typename T>
void mean(const CpuContext& ctx, const MeanArgs<T>&) {
  ctx.fail("not written");
}
}  // namespace opsmith::ops
