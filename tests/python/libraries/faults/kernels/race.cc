#include "ops/race.h"

#include <cmath>

#include "planted.h"

namespace opsmith::ops {

void race(const CpuContext& ctx, const RaceArgs<float>& args) {
  const auto scan = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const float before = i == 0 ? args.x[0] : args.out[i - 1];
      args.out[i] = before > args.x[i] || std::isnan(before) ? before : args.x[i];
    }
  };
  planted() ? ctx.parallel_for(args.N, /*cost=*/1, scan) : scan(0, args.N);
}

}  // namespace opsmith::ops
