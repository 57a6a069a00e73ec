#include "ops/never_empty.h"

#include "planted.h"

namespace opsmith::ops {

void never_empty(const CpuContext& /*ctx*/, const NeverEmptyArgs<float>& args) {
  if (planted() && args.N == 0) std::abort();
  for (Index i = 0; i < args.N; ++i) args.out[i] = 2 * args.x[i];
}

}  // namespace opsmith::ops
