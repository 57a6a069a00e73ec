// What the parts of the emulator share.
#pragma once

#include <cuda_runtime.h>

namespace emulator {

inline constexpr int kSharedBytes = 100 << 10;

// Runs `work` at once with the device's memory open, or records it if `stream` is being captured.
cudaError_t submit(cudaStream_t stream, std::function<void()> work);

// Device memory faults when the host touches it, as the real thing does.
void open_memory(bool open);

[[noreturn]] void stop(const char* reason);

}  // namespace emulator
