#include "ops/halves.h"

namespace opsmith::ops {

template <typename T>
void halves(const CpuContext& /*ctx*/, const HalvesArgs<T>& args) {
  for (Index i = 0; i < 2; ++i) {
    args.parts[i].matrix() = args.x.matrix().middleCols(i * args.H, args.H) * T(args.factors[i]);
  }
}

template <typename T>
void halves_grad(const CpuContext& /*ctx*/, const HalvesGradArgs<T>& args) {
  for (Index i = 0; i < 2; ++i) {
    args.x_grad.matrix().middleCols(i * args.H, args.H) =
        args.parts_grad[i].matrix() * T(args.factors[i]);
  }
}

}  // namespace opsmith::ops
