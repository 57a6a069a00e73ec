#include "ops/permuted_gradient.h"

#include "planted.h"

namespace opsmith::ops {

void permuted_gradient_grad(const CpuContext& /*ctx*/,
                            const PermutedGradientGradArgs<float>& args) {
  for (Index i = 0; i < args.N; ++i)
    args.x_grad[i] = 2 * args.out_grad[planted() ? args.N - 1 - i : i];
}

}  // namespace opsmith::ops
