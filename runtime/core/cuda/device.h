// The state of each CUDA device, for the files of this folder.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/runtime.h"

namespace opsmith::cuda {

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream.handle); }

// Throws an Error unless `status` is success. `action` completes "could not ...".
void check(cudaError_t status, const char* action);

bool is_capturing(Stream stream);

// Makes a device the current one, until it goes out of scope.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device), previous_(enter(device)) {}
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard() { leave(device_, previous_); }

  // Returns the device that was current.
  static int enter(int device);
  static void leave(int device, int previous) noexcept;

 private:
  int device_;
  int previous_;
};

// Lets this thread allocate and wait while some stream is being captured.
class BesideCapture {
 public:
  BesideCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "leave a capture"); }
  BesideCapture(const BesideCapture&) = delete;
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct Device {
  // Each thread has a `stopped` word of its own, so that its faults stop no other's kernels.
  static constexpr int kThreadSlots = 1024;

  struct Words {
    alignas(16) char zeros[16];
    int claimed;
    int stopped[kThreadSlots];
  };

  struct Mailbox {
    OpsmithCudaFault fault;
    int ready;
  };

  int architecture;
  int multiprocessors;
  int shared_bytes;
  cudaMemPool_t pool;
  cudaStream_t capturing;  // For Graph.
  Words* words;            // On the device.
  Mailbox* mailbox;        // In host memory, which the device can write.

  // Set up on first use, and kept for the life of the process.
  static const Device& get(int index);
};

// While a Graph records on this thread, it stands between the kernels and the pool.
class Recorder {
 public:
  virtual void* allocate(Index bytes) = 0;
  virtual void release(void* block) = 0;

  static inline thread_local Recorder* active = nullptr;

 protected:
  ~Recorder() = default;
};

void* allocate_from_pool(Stream stream, Index bytes);

// Runs those callbacks of `when_done` whose time has come.
void run_due_callbacks();

// The services of OpsmithContext and OpsmithCuda.
int copy(const OpsmithContext* context, const OpsmithTensor* source,
         const OpsmithTensor* target) noexcept;
int reduce(const OpsmithContext* context, int reduction, const OpsmithTensor* source,
           const OpsmithTensor* target) noexcept;
void* library_handle(const OpsmithContext* context, int library) noexcept;
void* library_symbol(const OpsmithContext* context, int library, const char* name) noexcept;

// Writes a few bytes as the parameters of a kernel, which a graph keeps. False if there are more.
bool upload_small(Stream stream, void* target, const void* source, Index bytes);

}  // namespace opsmith::cuda
