// What a kernel gets from its host: scratch memory, a way to fail, and on the CPU, threads.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/fault.h"
#include "opsmith/values.h"

namespace opsmith {

// What all devices have.
class Context {
 public:
  explicit Context(const OpsmithContext& raw) : raw_(raw) {}

  // Ends the call with a CheckError. Each "{}" in `text` shows one of `details`.
  // Were it no template, nvcc 13.0 would garble an argument such as {args.N}.
  template <typename = void>
  [[noreturn]] void fail(const char* text, Span<Detail> details = {}) const {
    report(raw_.reporter, {text}, details);
    throw Reported{};
  }

  // Between tensors of one dtype and any strides that do not overlap. `source` is broadcast.
  void copy(const OpsmithTensor& source, const OpsmithTensor& target) const {
    if (raw_.copy(&raw_, &source, &target) != 0) throw Reported{};
  }

  const OpsmithContext& raw() const { return raw_; }

 private:
  const OpsmithContext& raw_;
};

class CpuContext : public Context {
 public:
  using Context::Context;

  int threads() const { return raw().threads; }

  // Calls body(begin, end) on disjoint ranges that cover [0, count). `cost` is the work per index,
  // in units of one float32 loaded, added and stored (about 0.1 ns); small jobs stay on this
  // thread. The ranges depend only on `count`, `cost` and the thread count.
  template <typename Body>
  void parallel_for(Index count, Index cost, const Body& body) const {
    struct Job {
      const Body& body;
      OpsmithReporter* reporter;
      mutable int failed;
    } job{body, raw().reporter, 0};
    raw().parallel_for(
        &raw(), count, cost,
        [](const void* closure, Index begin, Index end) {
          const auto& self = *static_cast<const Job*>(closure);
          if (guard(self.reporter, [&] { self.body(begin, end); }) != 0) {
            __atomic_store_n(&self.failed, 1, __ATOMIC_RELAXED);
          }
        },
        &job);
    if (job.failed != 0) throw Reported{};
  }
};

// Uninitialised memory on the kernel's device, aligned to 64 bytes.
template <typename T>
class Scratch {
 public:
  Scratch(const Context& ctx, Index count) : raw_(ctx.raw()) {
    Index bytes = 0;
    if (!__builtin_mul_overflow(count, sizeof(T), &bytes)) {
      data_ = static_cast<T*>(raw_.allocate(&raw_, bytes));
    }
    if (data_ == nullptr) ctx.fail("no memory for {} elements of scratch", {count});
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { raw_.release(&raw_, data_); }

  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  const OpsmithContext& raw_;
  T* data_ = nullptr;
};

}  // namespace opsmith
