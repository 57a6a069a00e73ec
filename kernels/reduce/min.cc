#include "ops/min.h"
namespace opsmith::ops {
template <typename T>
void min(const CpuContext& ctx, const MinArgs<T>&) {
  ctx.fail("not written");
}
}  // namespace opsmith::ops
