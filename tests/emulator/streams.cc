// Devices, streams and graphs. Work runs as it is submitted, so no order can be wrong here.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "emulator.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  cudaGraph_t capture = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

// Two devices that share their memory. They are small, so that small tests fill them.
constexpr int kDevices = 2;
constexpr int kMultiprocessors = 2;
thread_local int current_device = 0;

bool is_capturing(cudaStream_t stream) { return stream != nullptr && stream->capture != nullptr; }

}  // namespace

void stop(const char* reason) {
  std::fprintf(stderr, "CUDA emulator: %s\n", reason);
  std::abort();
}

cudaError_t submit(cudaStream_t stream, std::function<void()> work) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (is_capturing(stream)) {
    stream->capture->work.push_back(std::move(work));
    return cudaSuccess;
  }
  open_memory(true);
  work();
  open_memory(false);
  return cudaSuccess;
}

}  // namespace emulator

namespace {

template <typename T, typename Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

template <typename T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDeviceCount(int* count) { return give(count, emulator::kDevices); }
cudaError_t cudaGetDevice(int* device) { return give(device, emulator::current_device); }
cudaError_t cudaSetDevice(int device) { return give(&emulator::current_device, device); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "the emulator refused the call"; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  return give(value, which == cudaDevAttrMultiProcessorCount            ? emulator::kMultiprocessors
                     : which == cudaDevAttrMaxSharedMemoryPerBlockOptin ? emulator::kSharedBytes
                                                                        : 0);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return give(stream, new CUstream_st);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return emulator::is_capturing(stream) ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return give(status, emulator::is_capturing(stream) ? cudaStreamCaptureStatusActive
                                                     : cudaStreamCaptureStatusNone);
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return give(&stream->capture, new CUgraph_st);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return give(graph, std::exchange(stream->capture, nullptr));
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* result, cudaGraph_t graph, unsigned long long) {
  return give(result, new CUgraphExec_st{*graph});
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return destroy(graph); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return emulator::submit(stream, [graph] {
    for (const auto& work : graph->work) work();
  });
}
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
