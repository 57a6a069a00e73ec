#include "ops/max.h"
namespace opsmith::ops {
template <typename T>
void max(const CpuContext& ctx, const MaxArgs<T>&) {
  ctx.fail("not written");
}
}  // namespace opsmith::ops
