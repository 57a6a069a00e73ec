#include "ops/whereabouts.h"

#include <unistd.h>

namespace opsmith::ops {

void whereabouts(const CpuContext& ctx, const WhereaboutsArgs& args) {
  Index* next = args.addresses.data();
  const auto note = [&](const void* data) { *next++ = reinterpret_cast<Index>(data); };
  for (Index i = 0; i < args.before.size(); ++i) note(args.before[i].data());
  note(args.x.data());
  note(args.skipped ? args.skipped.data() : nullptr);
  for (Index i = 0; i < args.after.size(); ++i) note(args.after[i].data());
  note(args.last ? args.last.data() : nullptr);
  note(args.threads.data());
  ctx.parallel_for(args.N, /*cost=*/1 << 20, [&](Index begin, Index end) {
    // Long enough for the other threads to wake and take a share.
    usleep(20000);
    for (Index i = begin; i < end; ++i) args.threads[i] = gettid();
  });
}

}  // namespace opsmith::ops
