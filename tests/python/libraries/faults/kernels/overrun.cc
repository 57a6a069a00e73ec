#include "ops/overrun.h"

#include "planted.h"

namespace opsmith::ops {

void overrun(const CpuContext& /*ctx*/, const OverrunArgs<float>& args) {
  const Index end = planted() ? (args.N + 3) / 4 * 4 : args.N;
  for (Index i = 0; i < end; ++i) args.out.data()[i] = i < args.N ? 2 * args.x[i] : 0;
}

}  // namespace opsmith::ops
