#include "ops/endless.h"

#include "planted.h"

namespace opsmith::ops {

void endless(const CpuContext& /*ctx*/, const EndlessArgs<float>& args) {
  for (volatile Index i = 0; planted() && i != args.N;) i = (i + 2) % 1000000;
  for (Index i = 0; i < args.N; ++i) args.out[i] = 2 * args.x[i];
}

}  // namespace opsmith::ops
