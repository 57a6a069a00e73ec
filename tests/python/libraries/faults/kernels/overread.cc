#include "ops/overread.h"

#include "planted.h"

namespace opsmith::ops {

void overread(const CpuContext& /*ctx*/, const OverreadArgs<float>& args) {
  const volatile float* x = args.x.data();
  for (Index i = 0; i < args.N; ++i) {
    [[maybe_unused]] const float next = planted() ? x[i + 1] : 0;
    args.out[i] = 2 * x[i];
  }
}

}  // namespace opsmith::ops
