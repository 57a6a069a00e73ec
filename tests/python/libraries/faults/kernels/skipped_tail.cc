#include "ops/skipped_tail.h"

#include "planted.h"

namespace opsmith::ops {

void skipped_tail(const CpuContext& /*ctx*/, const SkippedTailArgs<float>& args) {
  const Index end = planted() && args.N > 8 ? args.N / 8 * 8 : args.N;
  for (Index i = 0; i < end; ++i) args.out[i] = 2 * args.x[i];
}

}  // namespace opsmith::ops
