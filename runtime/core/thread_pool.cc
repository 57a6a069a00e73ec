#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/host_threads.h"
#include "core/settings.h"

namespace opsmith {
namespace {

constexpr int kMaxThreads = 256;
constexpr Index kChunksPerThread = 8;
// Long enough to bridge the Python between two calls; short enough not to starve other pools.
constexpr auto kSpin = std::chrono::microseconds(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

struct Job {
  RangeFn body;
  const void* closure;
  Index count;
  Index chunks;

  void run(Index chunk) const { body(closure, boundary(chunk), boundary(chunk + 1)); }

  Index boundary(Index chunk) const {
    return count / chunks * chunk + std::min(chunk, count % chunks);
  }
};

// The chunks that a thread does first. It meets the same data in each job, so its cache is warm.
class alignas(64) Share {
 public:
  void assign(Index first, Index end) {
    range_.store(static_cast<std::uint32_t>(first << 16 | end), std::memory_order_release);
  }

  // The owner takes from the front and others from the back. Gives -1 if none is left.
  Index claim(bool owner) {
    std::uint32_t range = range_.load(std::memory_order_relaxed);
    while (range >> 16 != (range & 0xffffU)) {
      if (range_.compare_exchange_weak(range, owner ? range + 0x10000U : range - 1,
                                       std::memory_order_acquire, std::memory_order_relaxed)) {
        return owner ? range >> 16 : (range & 0xffffU) - 1;
      }
    }
    return -1;
  }

 private:
  std::atomic<std::uint32_t> range_{0};
};

class Pool {
 public:
  // False, having done nothing, if another job is running.
  bool try_run(const Job& job, int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    hire(threads - 1);
    job_ = job;
    unfinished_.store(job.chunks, std::memory_order_relaxed);
    for (int i = 0; i < threads; ++i) {
      shares_[i].assign(job.chunks * i / threads, job.chunks * (i + 1) / threads);
    }
    threads_.store(threads, std::memory_order_relaxed);
    epoch_.fetch_add(1);
    if (sleepers_.load() != 0) {
      { const std::lock_guard lock(mutex_); }
      wake_.notify_all();
    }
    work(0, threads);
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
      // A worker that lost its CPU in mid-chunk may need this one.
      spins < 2000 ? relax() : std::this_thread::yield();
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void hire(int wanted) {
    if (workers_ >= wanted) return;
    // Workers inherit a mask that leaves signals to the program's own threads.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    try {
      for (; workers_ < wanted; ++workers_) {
        std::thread([this, id = workers_ + 1, seen = epoch_.load()] { serve(id, seen); }).detach();
      }
    } catch (const std::system_error&) {
      // The threads that do exist take the missing ones' shares.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // `job_` is read only while a chunk is held, and so cannot change underfoot.
  void work(int id, int threads) {
    Index done = 0;
    for (int i = 0; i < threads; ++i) {
      Share& share = shares_[(id + i) % threads];
      for (Index chunk = 0; (chunk = share.claim(i == 0)) >= 0; ++done) job_.run(chunk);
    }
    if (done != 0) unfinished_.fetch_sub(done, std::memory_order_release);
  }

  [[noreturn]] void serve(int id, std::uint64_t seen) {
    for (bool needed = true;;) {
      if (!needed || !spin(seen)) sleep(seen);
      seen = epoch_.load();
      const int threads = threads_.load(std::memory_order_relaxed);
      needed = id < threads;
      if (needed) work(id, threads);
    }
  }

  bool spin(std::uint64_t seen) const {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    do {
      for (int i = 0; i < 64; ++i) {
        if (epoch_.load(std::memory_order_relaxed) != seen) return true;
        relax();
      }
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
  }

  void sleep(std::uint64_t seen) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return epoch_.load() != seen; });
    --sleepers_;
  }

  alignas(64) std::atomic<bool> busy_{false};
  int workers_ = 0;
  alignas(64) std::atomic<std::uint64_t> epoch_{0};
  std::atomic<int> threads_{0};
  Job job_{};
  alignas(64) std::atomic<Index> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<Share, kMaxThreads> shares_;
};

// Made at load, since a fork in the middle of a first use would leave its guard held. It is never
// destroyed: its workers may outlive `main`.
Pool* const pool = [] {
  // The child of a fork has no workers, and may have copied a held lock, so it starts afresh.
  pthread_atfork(nullptr, nullptr, [] { new (pool) Pool; });
  return new Pool;
}();

thread_local const HostThreads* lent = nullptr;

// A job within a job stays on its thread, as it does while the pool is busy.
class ThisThread final : public HostThreads {
 public:
  void run(Index count, RangeFn body, const void* closure) const override {
    body(closure, 0, count);
  }
};

void run_chunks(const void* job, Index begin, Index end) {
  const ThisThread nested;
  for (Index chunk = begin; chunk < end; ++chunk) static_cast<const Job*>(job)->run(chunk);
}

// 0 until it is first needed.
std::atomic<int> thread_count = 0;

int usable_cpus() {
  Index cpus = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cpus = CPU_COUNT(&allowed);
  // A container's quota: threads beyond it would only be throttled.
  Index quota = 0;
  Index period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cpus = std::min(cpus, (quota + period - 1) / period);
  }
#endif
  return static_cast<int>(std::clamp<Index>(cpus, 1, kMaxThreads));
}

}  // namespace

HostThreads::HostThreads() : outer_(std::exchange(lent, this)) {}

HostThreads::~HostThreads() { lent = outer_; }

int num_threads() {
  if (thread_count.load(std::memory_order_relaxed) == 0) {
    thread_count =
        static_cast<int>(setting("OPSMITH_NUM_THREADS", 1, kMaxThreads).value_or(usable_cpus()));
  }
  return thread_count.load(std::memory_order_relaxed);
}

void set_num_threads(int count) {
  enforce(count >= 1 && count <= kMaxThreads, "the thread count is ", count,
          ", but must be from 1 to ", kMaxThreads);
  thread_count = count;
}

void parallel_for(int threads, Index count, Index cost, RangeFn body, const void* closure) {
  if (count <= 0) return;
  Index work = 0;
  if (__builtin_mul_overflow(count, std::max<Index>(cost, 1), &work)) work = INT64_MAX;
  if (threads == 1 || count == 1 || work < kParallelWork) return body(closure, 0, count);

  threads =
      static_cast<int>(std::min<Index>({threads, kMaxThreads, count, work / (kParallelWork / 2)}));
  const Index each = std::clamp<Index>(work / (4 * kParallelWork) / threads, 1, kChunksPerThread);
  const Job job{body, closure, count, std::min(count, each * threads)};
  if (lent != nullptr) return lent->run(job.chunks, run_chunks, &job);
  if (pool != nullptr && pool->try_run(job, threads)) return;
  for (Index chunk = 0; chunk < job.chunks; ++chunk) job.run(chunk);
}

}  // namespace opsmith
