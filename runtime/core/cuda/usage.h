// Keeps the uses of one block of device memory in order, whatever streams they are on.
#pragma once

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "core/cuda/runtime.h"

namespace opsmith::cuda {

// A stream must outlive the memory that has been used on it.
class Usage {
 public:
  explicit Usage(Stream first) : device_(first.device), last_(first.handle) {}

  Stream last() const { return {device_, last_.load(std::memory_order_relaxed)}; }

  // Call it before `stream` is given work on the memory.
  void move_to(void* stream) {
    if (stream == last().handle || is_recording()) return;
    const std::lock_guard lock(mutex_);
    order(last(), {device_, stream});
    std::erase(earlier_, last().handle);
    earlier_.push_back(last_.exchange(stream));
  }

  // Has `stream` wait for all the others, on which a borrower may have gone on using the memory.
  // False if the process is exiting, or the device has an error that its next use will report.
  bool gather(void* stream) noexcept {
    try {
      move_to(stream);
      for (void* other : earlier_) order({device_, other}, last());
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

 private:
  int device_;
  std::atomic<void*> last_;
  std::mutex mutex_;
  std::vector<void*> earlier_;
};

// Sends this thread's ops to a stream, until it goes out of scope. Otherwise an op runs on the
// stream that its inputs were last used on.
class OnStream {
 public:
  explicit OnStream(void* stream) : previous_(exchange(stream)) {}
  OnStream(const OnStream&) = delete;
  ~OnStream() { exchange(previous_); }

  static std::optional<void*> current() { return chosen; }
  static std::optional<void*> exchange(std::optional<void*> stream) {
    return std::exchange(chosen, stream);
  }

 private:
  static inline thread_local std::optional<void*> chosen;
  std::optional<void*> previous_;
};

}  // namespace opsmith::cuda
