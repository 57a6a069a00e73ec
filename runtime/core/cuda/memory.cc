// Device memory, and copies to and from it.
#include <algorithm>

#include "core/cuda/device.h"
#include "core/error.h"

namespace opsmith::cuda {

void* allocate_from_pool(Stream stream, Index bytes) {
  cudaMemPool_t pool = Device::get(stream.device).pool;
  const DeviceGuard guard(stream.device);
  void* block = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&block, std::max<Index>(bytes, 1), pool, native(stream));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(cat("cuda:", stream.device, " is out of memory: ", bytes, " bytes are needed, and ",
                    "opsmith is using ", memory_stats(stream.device).in_use));
  }
  check(status, "allocate memory");
  return block;
}

void* allocate(Stream stream, Index bytes) {
  return Recorder::active != nullptr ? Recorder::active->allocate(bytes)
                                     : allocate_from_pool(stream, bytes);
}

void release(Stream stream, void* block) noexcept {
  if (block == nullptr) return;
  try {
    if (Recorder::active != nullptr) return Recorder::active->release(block);
    const DeviceGuard guard(stream.device);
    const BesideCapture relaxed;
    check(cudaFreeAsync(block, native(stream)), "free memory");
  } catch (const std::exception&) {
    // The process is exiting, or the device has an error that its next use will report.
  }
}

void empty_cache(int device) {
  synchronize_device(device);
  check(cudaMemPoolTrimTo(Device::get(device).pool, 0), "give memory back");
}

MemoryStats memory_stats(int device) {
  const auto bytes = [&](cudaMemPoolAttr which) {
    std::uint64_t value = 0;
    check(cudaMemPoolGetAttribute(Device::get(device).pool, which, &value), "query the pool");
    return static_cast<Index>(value);
  };
  return {bytes(cudaMemPoolAttrUsedMemCurrent), bytes(cudaMemPoolAttrReservedMemCurrent)};
}

void upload(Stream stream, void* target, const void* source, Index bytes) {
  const DeviceGuard guard(stream.device);
  if (bytes == 0 || upload_small(stream, target, source, bytes)) return;
  enforce(!is_capturing(stream), "host memory cannot be uploaded while a CUDA graph is captured");
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, native(stream)),
        "copy to the device");
  // The driver has taken its own copy by now, unless the memory is pinned.
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, source), "copy to the device");
  if (attributes.type != cudaMemoryTypeUnregistered) synchronize(stream);
}

void download(Stream stream, void* target, const void* source, Index bytes) {
  const DeviceGuard guard(stream.device);
  if (!is_capturing(stream)) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, native(stream)),
          "copy from the device");
  }
  synchronize(stream);
}

void copy_bytes(Stream stream, void* target, const void* source, Index bytes) {
  const DeviceGuard guard(stream.device);
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, native(stream)), "copy memory");
}

void clear(Stream stream, void* target, Index bytes) {
  const DeviceGuard guard(stream.device);
  check(cudaMemsetAsync(target, 0, bytes, native(stream)), "clear memory");
}

}  // namespace opsmith::cuda
