// XLA's thread pool, lent to the kernels of one call.
#pragma once

#include "core/host_threads.h"
#include "hosts/jax/xla.h"

namespace opsmith::xla {

// XLA's threads flush subnormals to zero. While one of these lives, this thread does not, so that
// a kernel gives the bits that it gives anywhere else.
class KeepSubnormals {
 public:
  KeepSubnormals();
  KeepSubnormals(const KeepSubnormals&) = delete;
  ~KeepSubnormals();

 private:
  std::uint64_t before_;
};

class Threads final : public HostThreads {
 public:
  explicit Threads(const Frame& frame);

  int count() const { return count_; }
  void run(Index count, RangeFn body, const void* closure) const override;

 private:
  // Frees the failure, if there is one. Without a pool the caller does all the work.
  bool succeeded(Failure* failure) const;

  const Frame& frame_;
  int count_ = 1;
};

}  // namespace opsmith::xla
