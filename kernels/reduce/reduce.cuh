// The reductions on CUDA, which the host does for every library.
#pragma once

#include "opsmith/cuda/context.h"

namespace opsmith::kernels {

template <typename Args>
void reduce(const CudaContext& ctx, OpsmithReduction reduction, const Args& args) {
  OpsmithTensor target = args.out.tensor();
  target.shape = args.kept.data();
  target.rank = static_cast<int>(args.kept.size());
  ctx.reduce(reduction, args.x.tensor(), target);
}

}  // namespace opsmith::kernels
