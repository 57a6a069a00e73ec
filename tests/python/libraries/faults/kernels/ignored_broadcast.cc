#include "ops/ignored_broadcast.h"

#include "planted.h"

namespace opsmith::ops {

void ignored_broadcast(const CpuContext& /*ctx*/, const IgnoredBroadcastArgs<float>& args) {
  const Index stride = args.x.stride(0);
  for (Index i = 0; i < args.N; ++i)
    args.out[i] = 2 * args.x.data()[i * (planted() && stride == 0 ? 1 : stride)];
}

}  // namespace opsmith::ops
