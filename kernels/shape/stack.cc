#include "ops/stack.h"

#include "shape/move.h"

namespace opsmith::ops {

template <typename T>
void stack(const auto& ctx, const StackArgs<T>& args) {
  kernels::join(ctx, {args.out, args.position, args.xs});
}

template <typename T>
void stack_grad(const auto& ctx, const StackGradArgs<T>& args) {
  kernels::part(ctx, {args.out_grad, args.position, args.xs_grad});
}

}  // namespace opsmith::ops
