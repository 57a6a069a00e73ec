#include "ops/short_scratch.h"

#include "planted.h"

namespace opsmith::ops {

void short_scratch(const CpuContext& ctx, const ShortScratchArgs<float>& args) {
  const Scratch<float> shifted(ctx, planted() ? args.N : args.N + 1);
  for (Index i = 0; i < args.N; ++i) shifted[i + 1] = args.x[i];
  for (Index i = 0; i < args.N; ++i) args.out[i] = 2 * shifted[i + 1];
}

}  // namespace opsmith::ops
