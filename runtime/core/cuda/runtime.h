// What the core asks of CUDA. It needs no header of the Toolkit, and without one, absent.cc stands
// in for the rest of this folder. Every failure is an Error that names its cause.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "opsmith/cuda/abi.h"
#include "opsmith/dtype.h"

namespace opsmith::cuda {

// A cudaStream_t, with the device that it belongs to. Null is that device's default stream.
struct Stream {
  int device = 0;
  void* handle = nullptr;

  friend bool operator==(Stream, Stream) = default;
};

// Whether this build has CUDA kernels, and how many devices it can use. Neither fails.
bool is_built();
int device_count();

// Fails, with the reason, unless there is such a device. Gives the current one for -1.
int find_device(int index);

// As 90 for sm_90.
int architecture(int device);

// Stream-ordered, aligned to 256 bytes, and not null even for 0 bytes.
void* allocate(Stream stream, Index bytes);
void release(Stream stream, void* block) noexcept;

// Returns unused memory to the driver, once the work that is queued has finished.
void empty_cache(int device);

struct MemoryStats {
  Index in_use;
  Index reserved;
};
MemoryStats memory_stats(int device);

// Only `download` waits. The source of an upload may be reused at once.
void upload(Stream stream, void* target, const void* source, Index bytes);
void download(Stream stream, void* target, const void* source, Index bytes);
void copy_bytes(Stream stream, void* target, const void* source, Index bytes);
void clear(Stream stream, void* target, Index bytes);

// These wait, and then raise the CheckError of any check that has failed on the device.
void synchronize(Stream stream);
void synchronize_device(int device);

// Raises that error if it has already happened.
void raise_pending(Stream stream);

// Whether this thread is within the `work` of a Graph, none of which runs yet.
bool is_recording();

// Has the later work of `consumer` wait for what `producer` has been given so far.
void order(Stream producer, Stream consumer);

// Calls `then`, from a later call of this function or a synchronisation, once `stream` has done
// what it has been given so far.
void when_done(Stream stream, std::function<void()> then) noexcept;

// Whether float32 products may round their operands to TF32. By default they may not.
bool allows_tf32();
void set_allow_tf32(bool allowed);

// Makes the stream's device the current one, and completes a kernel's context, for one call.
class KernelScope {
 public:
  KernelScope(OpsmithContext& context, Stream stream, const OpsmithOp* op, bool mutates);
  KernelScope(const KernelScope&) = delete;
  ~KernelScope();

 private:
  int previous_ = 0;
  OpsmithCuda cuda_{};
};

// Work that is recorded once, and replayed with one launch.
class Graph {
 public:
  // Records what `work` gives to the stream that it is passed, none of which runs. `work` must not
  // wait for the device. The memory that it both allocates and releases stays with the graph.
  Graph(Stream stream, const std::function<void(Stream)>& work);
  Graph(const Graph&) = delete;
  ~Graph();

  // On the stream that it was made for.
  void launch() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opsmith::cuda
