// What a CUDA kernel gets from its host: the stream, launches on it, and a way to fail.
#pragma once

#include <cuda_runtime.h>

#include "opsmith/args.h"
#include "opsmith/context.h"
#include "opsmith/cuda/index.h"

namespace opsmith {
namespace cuda {

inline constexpr int kThreads = 256;
inline constexpr int kMostThreads = 512;

struct Launch {
  Index blocks;
  int threads = kThreads;
  int shared_bytes = 0;
};

template <typename Body>
__global__ void __launch_bounds__(kMostThreads, 1)
    kernel(const __grid_constant__ Body body, const int* stopped) {
  if (stopped == nullptr || *stopped == 0) body();
}

// Of this thread within its block, of its block, and of this thread among all.
__device__ inline int thread() { return static_cast<int>(threadIdx.x); }
__device__ inline Index block() { return blockIdx.x; }
__device__ inline Index global_thread() { return block() * blockDim.x + threadIdx.x; }

// The `shared_bytes` of the launch, aligned to 16.
template <typename T>
__device__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ uint4 opsmith_shared[];
  return reinterpret_cast<T*>(opsmith_shared);
#else
  return static_cast<T*>(emulator::shared_memory());
#endif
}

template <typename Body>
struct ForEach {
  Body body;
  Index count;

  __device__ void operator()() const {
    if (global_thread() < count) body(global_thread());
  }
};

}  // namespace cuda

class CudaContext : public Context {
 public:
  using Context::Context;

  cudaStream_t stream() const { return static_cast<cudaStream_t>(raw().stream); }
  int multiprocessors() const { return device().multiprocessors; }
  bool allow_tf32() const { return device().allow_tf32; }
  OpsmithCuda& device() const { return *raw().cuda; }

  // Ends the call unless a function of the CUDA runtime succeeded.
  void check(cudaError_t status) const {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    fail("CUDA failed: {}", {cudaGetErrorString(status)});
  }

  // Runs `body`, a __device__ lambda with no parameters, in each thread of at most kMostThreads to
  // a block. It does not run if a check on the op's values has failed.
  template <typename Body>
  void launch(const cuda::Launch& shape, const Body& body) const {
    constexpr int kUsualSharedBytes = 40 << 10;
    if (shape.blocks == 0) return;
    if (shape.blocks > INT32_MAX) fail("a launch cannot have {} blocks", {shape.blocks});
    if (shape.shared_bytes > kUsualSharedBytes) {
      check(cudaFuncSetAttribute(cuda::kernel<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 device().shared_bytes));
    }
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
    config.blockDim = dim3(shape.threads);
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = stream();
    const int* stopped = device().guarded ? device().flag.stopped : nullptr;
    check(cudaLaunchKernelEx(&config, cuda::kernel<Body>, body, stopped));
  }

  // Runs body(i), a __device__ lambda, for each i in [0, count), one to a thread.
  template <typename Body>
  void for_each(Index count, const Body& body) const {
    launch({ceil_div(count, cuda::kThreads)}, cuda::ForEach<Body>{body, count});
  }

  template <typename T>
  void clear(T* data, Index count) const {
    check(cudaMemsetAsync(data, 0, count * sizeof(T), stream()));
  }

  // Reduces a dense tensor along the axes in which `target` is broadcast against it, always in the
  // same order. `target` has the dtype of `source`, or one that is computed in the same type.
  void reduce(OpsmithReduction reduction, const OpsmithTensor& source,
              const OpsmithTensor& target) const {
    if (device().reduce(&raw(), reduction, &source, &target) != 0) throw Reported{};
  }

  // Waits for the stream, so an op that uses it cannot be captured in a graph.
  template <typename T>
  T read_back(const T* element) const {
    T value;
    if (device().read_back(&raw(), &value, element, sizeof(T)) != 0) throw Reported{};
    return value;
  }
};

}  // namespace opsmith
