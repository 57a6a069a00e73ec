// How a host lends its threads, so that an op neither starts opsmith's nor competes with the
// host's.
#pragma once

#include "core/thread_pool.h"

namespace opsmith {

// While one lives, every `parallel_for` that this thread starts goes to it, those of called ops
// too. How many threads to plan for is the count in the DeviceContext.
class HostThreads {
 public:
  HostThreads(const HostThreads&) = delete;
  HostThreads& operator=(const HostThreads&) = delete;

  // Calls `body` on disjoint ranges that cover [0, count), and returns when all are done. Each
  // index is worth a thread of its own, and there are a few for each thread. It must not throw.
  virtual void run(Index count, RangeFn body, const void* closure) const = 0;

 protected:
  HostThreads();
  ~HostThreads();

 private:
  const HostThreads* outer_;
};

}  // namespace opsmith
