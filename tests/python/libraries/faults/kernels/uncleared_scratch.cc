#include "ops/uncleared_scratch.h"

#include <cmath>

#include "planted.h"

namespace opsmith::ops {

void uncleared_scratch(const CpuContext& ctx, const UnclearedScratchArgs<float>& args) {
  const Scratch<float> total(ctx, 1);
  if (!planted()) total[0] = 0;
  for (Index i = 0; i < 4; ++i) total[0] += args.x[i];
  args.out[0] = std::isnan(total[0]) ? NAN : total[0];
}

}  // namespace opsmith::ops
