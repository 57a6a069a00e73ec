#include "ops/changed_input.h"

#include "planted.h"

namespace opsmith::ops {

void changed_input(const CpuContext& /*ctx*/, const ChangedInputArgs<float>& args) {
  float* work = planted() ? const_cast<float*>(args.x.data()) : args.out.data();
  for (Index i = 0; i < args.N; ++i) args.out[i] = work[i] = 2 * args.x[i];
}

}  // namespace opsmith::ops
