// The process's fork-join pool.
//
// The caller works too, and idle workers spin briefly before they sleep, so that splitting a job of
// a few microseconds pays. The child of a fork starts workers of its own when it needs them.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith {

// OPSMITH_NUM_THREADS, or else the CPUs that this process may use, until `set_num_threads`.
int num_threads();
void set_num_threads(int count);

using RangeFn = void (*)(const void* closure, Index begin, Index end);

// The work, in the units of `parallel_for`, below which a job stays on the calling thread.
inline constexpr Index kParallelWork = 32768;

// Calls `body`, which must not throw, on ranges that cover [0, count) and that depend only on the
// first three arguments. While the pool serves another job, the caller runs them all itself.
void parallel_for(int threads, Index count, Index cost, RangeFn body, const void* closure);

}  // namespace opsmith
