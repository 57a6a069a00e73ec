#include "ops/dropped_nan.h"

#include "planted.h"

namespace opsmith::ops {

void dropped_nan(const CpuContext& /*ctx*/, const DroppedNanArgs<float>& args) {
  for (Index i = 0; i < args.N; ++i) {
    const float x = args.x[i];
    args.out[i] = planted() ? (x > 0 ? x : 0) : (x < 0 ? 0 : x);
  }
}

}  // namespace opsmith::ops
