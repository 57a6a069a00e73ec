// Where ops run, and what their kernels are given there.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/cuda/usage.h"
#include "opsmith/abi.h"

namespace opsmith {

struct Place {
  OpsmithDevice device = kOpsmithCpu;
  int index = 0;

  // Takes "cpu", "cuda:N", or "cuda" for the current device. A device that is not there is a
  // CheckError that says why.
  static Place parse(std::string_view name);
  std::string name() const;
  bool is_cuda() const { return device == kOpsmithCuda; }

  friend bool operator==(Place, Place) = default;
};

class DeviceContext {
 public:
  // With no count, it follows `num_threads()`. On CUDA, it has the stream of this thread's
  // cuda::OnStream, or else the default one.
  explicit DeviceContext(Place place = {}, int threads = 0)
      : place_(place),
        threads_(threads),
        stream_(place.is_cuda() ? cuda::OnStream::current().value_or(nullptr) : nullptr) {}
  explicit DeviceContext(cuda::Stream stream)
      : place_{kOpsmithCuda, stream.device}, threads_(1), stream_(stream.handle) {}

  Place place() const { return place_; }
  bool is_cuda() const { return place_.is_cuda(); }
  int threads() const;
  cuda::Stream stream() const { return {place_.index, stream_}; }

  // Work on the place's memory. On CUDA it is queued on the stream, and only the last two wait;
  // they then raise the error of any check on values that has failed.
  void copy(const OpsmithTensor& source, const OpsmithTensor& target) const;  // As Context::copy.
  void copy_bytes(void* target, const void* source, Index bytes) const;
  void clear(void* target, Index bytes) const;
  void upload(void* target, const void* host, Index bytes) const;
  void download(void* host, const void* source, Index bytes) const;
  void synchronize() const;

  // What a CPU kernel sees. Its faults go to `reporter`. A cuda::KernelScope completes it for CUDA.
  OpsmithContext raw(OpsmithReporter* reporter) const;

 private:
  Place place_;
  int threads_;
  void* stream_;
};

// Calls body(begin, end), which must not throw, on the threads of `context`.
template <typename Body>
void parallel_for(const OpsmithContext& context, int64_t count, int64_t cost, const Body& body) {
  context.parallel_for(
      &context, count, cost,
      [](const void* closure, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(closure))(begin, end);
      },
      &body);
}

// The instruction set that this runtime was built for, such as "x86-64-v3".
std::string_view cpu_level();

bool cpu_supports(std::string_view level);

}  // namespace opsmith
