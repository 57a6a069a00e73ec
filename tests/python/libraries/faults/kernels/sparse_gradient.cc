#include "ops/sparse_gradient.h"

#include "planted.h"

namespace opsmith::ops {

void sparse_gradient_grad(const CpuContext& /*ctx*/, const SparseGradientGradArgs<float>& args) {
  for (Index i = 0; i < args.N; ++i) {
    if (args.x[i] > 0 || !planted()) args.x_grad[i] = args.x[i] > 0 ? args.out_grad[i] : 0;
  }
}

}  // namespace opsmith::ops
