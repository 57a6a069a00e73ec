#include "ops/double_first.h"

namespace opsmith::ops {

// Unlike the formula, it gives +0 for -0, so that a test can tell which of the two ran.
void double_first(const CpuContext& /*ctx*/, const DoubleFirstArgs<float>& args) {
  args.out.array() = args.x.array() * 2.0F + 0.0F;
}

}  // namespace opsmith::ops
