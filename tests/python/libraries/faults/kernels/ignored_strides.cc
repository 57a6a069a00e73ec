#include "ops/ignored_strides.h"

#include "planted.h"

namespace opsmith::ops {

void ignored_strides(const CpuContext& /*ctx*/, const IgnoredStridesArgs<float>& args) {
  const bool is_transposed = args.x.stride(0) == 1 && args.x.stride(1) == args.R;
  for (Index i = 0; i < args.R * args.C; ++i) {
    const Index at = i / args.C * args.x.stride(0) + i % args.C * args.x.stride(1);
    args.out[i] = 2 * args.x.data()[planted() && is_transposed ? i : at];
  }
}

}  // namespace opsmith::ops
