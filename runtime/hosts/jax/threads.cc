#include "hosts/jax/threads.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <thread>

namespace opsmith::xla {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // FTZ and DAZ in MXCSR.
std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#else
constexpr std::uint64_t kFlushBits = 1U << 24U;  // FZ in FPCR.
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

// The caller is often one of the pool's threads, so it never waits for a task to start: it takes
// whatever indices are left. A task may then start after the call has returned, and find none.
struct Job {
  RangeFn body;
  const void* closure;
  Index count;
  std::atomic<Index> next = 0;
  std::atomic<Index> finished = 0;
  std::atomic<int> holders = 1;

  void work() {
    for (Index i = 0; (i = next.fetch_add(1, std::memory_order_relaxed)) < count;) {
      body(closure, i, i + 1);
      finished.fetch_add(1, std::memory_order_release);
    }
  }

  void let_go() {
    if (holders.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  static void help(void* data) {
    const KeepSubnormals exact;
    static_cast<Job*>(data)->work();
    static_cast<Job*>(data)->let_go();
  }
};

}  // namespace

KeepSubnormals::KeepSubnormals() : before_(float_mode()) { set_float_mode(before_ & ~kFlushBits); }

KeepSubnormals::~KeepSubnormals() { set_float_mode(before_); }

Threads::Threads(const Frame& frame) : frame_(frame) {
  std::int64_t count = 1;
  Query<std::int64_t*> query{kHeader<decltype(query)>, frame.context, &count};
  if (succeeded(frame.api->thread_count(&query))) count_ = std::max(static_cast<int>(count), 1);
}

bool Threads::succeeded(Failure* failure) const {
  if (failure == nullptr) return true;
  FreeFailure arguments{kHeader<FreeFailure>, failure};
  frame_.api->free_failure(&arguments);
  return false;
}

void Threads::run(Index count, RangeFn body, const void* closure) const {
  auto* job = new (std::nothrow) Job{body, closure, count};
  if (job == nullptr) return body(closure, 0, count);
  for (Index helpers = std::min<Index>(count, count_) - 1; helpers > 0; --helpers) {
    Task task{kHeader<Task>, frame_.context, Job::help, job};
    ++job->holders;
    if (!succeeded(frame_.api->schedule(&task))) --job->holders;
  }
  job->work();
  while (job->finished.load(std::memory_order_acquire) != count) std::this_thread::yield();
  job->let_go();
}

}  // namespace opsmith::xla
