#include "ops/positive_columns.h"

namespace opsmith::ops {

template <typename T>
void positive_columns(const CpuContext& /*ctx*/, const PositiveColumnsArgs<T>& args) {
  if (args.slip == PositiveColumnsSlipChoice::kForget) return;
  Index count = 0;
  for (Index c = 0; c < args.C; ++c) {
    if ((args.x.matrix().col(c).array() > 0).all()) args.columns[count++] = c;
  }
  args.K.set(args.slip == PositiveColumnsSlipChoice::kExceed ? args.C + 1 : count);
  for (Index k = 0; k < count; ++k) args.out.matrix().col(k) = args.x.matrix().col(args.columns[k]);
}

template <typename T>
void positive_columns_grad(const CpuContext& /*ctx*/, const PositiveColumnsGradArgs<T>& args) {
  args.x_grad.array() = 0;
  for (Index k = 0; k < args.K; ++k) {
    args.x_grad.matrix().col(args.columns[k]) = args.out_grad.matrix().col(k);
  }
}

}  // namespace opsmith::ops
