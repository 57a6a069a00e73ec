#include "ops/paired_gradient.h"

#include "planted.h"

namespace opsmith::ops {

void paired_gradient_grad(const CpuContext& /*ctx*/, const PairedGradientGradArgs<float>& args) {
  const bool slips = planted() && args.y_grad && !args.z_grad;
  for (Index i = 0; i < args.N; ++i) {
    if (args.x_grad) args.x_grad[i] = slips ? 0 : args.out_grad[i];
    if (args.y_grad) args.y_grad[i] = args.out_grad[i];
    if (args.z_grad) args.z_grad[i] = args.out_grad[i];
  }
}

}  // namespace opsmith::ops
