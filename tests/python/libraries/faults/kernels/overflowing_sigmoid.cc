#include "ops/overflowing_sigmoid.h"

#include <cmath>

#include "planted.h"

namespace opsmith::ops {

void overflowing_sigmoid(const CpuContext& /*ctx*/, const OverflowingSigmoidArgs<float>& args) {
  for (Index i = 0; i < args.N; ++i) {
    const float x = args.x[i];
    args.out[i] = planted() ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
  }
}

}  // namespace opsmith::ops
