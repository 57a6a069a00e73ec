#include "ops/split.h"

#include "shape/move.h"

namespace opsmith::ops {

template <typename T>
void split(const auto& ctx, const SplitArgs<T>& args) {
  kernels::part(ctx, {args.x, args.axis, args.parts});
}

template <typename T>
void split_grad(const auto& ctx, const SplitGradArgs<T>& args) {
  kernels::join(ctx, {args.x_grad, args.axis, args.parts_grad});
}

}  // namespace opsmith::ops
