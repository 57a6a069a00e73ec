#include "ops/shared_scratch.h"

#include "planted.h"

namespace opsmith::ops {

void shared_scratch(const CpuContext& ctx, const SharedScratchArgs<float>& args) {
  const Scratch<float> shared(ctx, args.C);
  ctx.parallel_for(args.R, /*cost=*/args.C, [&](Index begin, Index end) {
    const Scratch<float> own(ctx, args.C);
    volatile float* row = planted() ? shared.data() : own.data();
    for (Index r = begin; r < end; ++r) {
      for (Index c = 0; c < args.C; ++c) row[c] = args.x.row(r)[c];
      for (Index c = 0; c < args.C; ++c) args.out.row(r)[c] = 2 * row[c];
    }
  });
}

}  // namespace opsmith::ops
