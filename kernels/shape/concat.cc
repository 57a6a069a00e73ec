#include "ops/concat.h"

#include "shape/move.h"

namespace opsmith::ops {

template <typename T>
void concat(const auto& ctx, const ConcatArgs<T>& args) {
  kernels::join(ctx, {args.out, args.axis, args.xs});
}

}  // namespace opsmith::ops
