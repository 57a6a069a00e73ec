#include "ops/half_accumulator.h"

#include "planted.h"

namespace opsmith::ops {

void half_accumulator(const CpuContext& /*ctx*/, const HalfAccumulatorArgs<Half>& args) {
  double total = 0;
  for (Index i = 0; i < args.N; ++i) {
    total += static_cast<float>(args.x[i]);
    if (planted()) total = static_cast<float>(Half(static_cast<float>(total)));
  }
  args.out[0] = Half(static_cast<float>(total));
}

}  // namespace opsmith::ops
