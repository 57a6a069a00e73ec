// Finds devices, sets them up, and raises the faults that their kernels report.
#include "core/cuda/device.h"

#include <array>
#include <atomic>
#include <mutex>

#include "core/cuda/plan.h"
#include "core/fault.h"

namespace opsmith::cuda {
namespace {

constexpr int kMostDevices = 64;

std::atomic<bool> tf32_allowed = false;

int attribute(cudaDeviceAttr which, int index) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, index), "query the device");
  return value;
}

cudaStream_t make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return stream;
}

// On a stream of its own, since the default one may be waiting for a capture.
void clear_words(Device::Words* words) {
  cudaStream_t stream = make_stream();
  check(cudaMemsetAsync(words, 0, sizeof(*words), stream), "clear the error flag");
  check(cudaStreamSynchronize(stream), "clear the error flag");
  check(cudaStreamDestroy(stream), "destroy a stream");
}

cudaMemPool_t make_pool(int index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  std::size_t unused = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&unused, &total), "query the device");
  // Beyond this, each synchronisation gives free memory back, for other libraries to have.
  std::uint64_t kept = total / 4;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "set up the pool");
  return pool;
}

Device set_up(int index) {
  const DeviceGuard guard(find_device(index));
  const BesideCapture relaxed;
  // What a kernel's own __shared__ variables may take.
  constexpr int kStaticSharedBytes = 1024;
  Device device{10 * attribute(cudaDevAttrComputeCapabilityMajor, index) +
                    attribute(cudaDevAttrComputeCapabilityMinor, index),
                attribute(cudaDevAttrMultiProcessorCount, index),
                attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index) - kStaticSharedBytes,
                make_pool(index),
                make_stream(),
                nullptr,
                nullptr};
  check(cudaMalloc(reinterpret_cast<void**>(&device.words), sizeof(Device::Words)),
        "allocate the error flag");
  check(cudaHostAlloc(reinterpret_cast<void**>(&device.mailbox), sizeof(Device::Mailbox),
                      cudaHostAllocMapped),
        "allocate the error flag");
  device.mailbox->ready = 0;
  clear_words(device.words);
  return device;
}

bool has_fault(const Device& device) {
  return std::atomic_ref(device.mailbox->ready).load(std::memory_order_acquire) != 0;
}

void raise_fault(int index) {
  static std::mutex mutex;
  const Device& device = Device::get(index);
  if (!has_fault(device)) return;
  const std::lock_guard lock(mutex);
  if (!has_fault(device)) return;
  const DeviceGuard guard(index);
  // The kernels that the fault is to stop must be past before it is cleared.
  check(cudaDeviceSynchronize(), "finish the device's work");
  const OpsmithCudaFault found = device.mailbox->fault;
  std::atomic_ref(device.mailbox->ready).store(0);
  clear_words(device.words);
  const OpsmithFault fault{found.text,    found.note,         found.where,
                           found.details, found.detail_count, false};
  FaultLog log;
  log.report(&log, &fault);
  log.raise(*static_cast<const OpsmithOp*>(found.op));
}

Stream stream_of(const OpsmithContext* context) { return {context->cuda->index, context->stream}; }

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(cat("CUDA could not ", action, ": ", cudaGetErrorString(status)));
}

bool is_built() { return true; }

int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return std::min(count, kMostDevices);
  cudaGetLastError();
  return 0;
}

int find_device(int index) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    int driver = 0;
    const bool has_driver = cudaDriverGetVersion(&driver) == cudaSuccess && driver != 0;
    fail("there is no CUDA device to use: ",
         has_driver ? cudaGetErrorString(status) : "no NVIDIA driver is installed");
  }
  if (index < 0) check(cudaGetDevice(&index), "find the current device");
  enforce(index < device_count(), "there is no device cuda:", index,
          "; the last is cuda:", device_count() - 1);
  return index;
}

const Device& Device::get(int index) {
  static std::array<std::atomic<const Device*>, kMostDevices> known;
  static std::mutex mutex;
  if (const Device* device = known.at(index).load(std::memory_order_acquire)) return *device;
  const std::lock_guard lock(mutex);
  if (known[index] == nullptr) known[index] = new Device(set_up(index));
  return *known[index];
}

int architecture(int device) { return Device::get(device).architecture; }

int DeviceGuard::enter(int device) {
  int previous = 0;
  check(cudaGetDevice(&previous), "find the current device");
  if (previous != device) check(cudaSetDevice(device), "select the device");
  return previous;
}

void DeviceGuard::leave(int device, int previous) noexcept {
  if (previous != device) cudaSetDevice(previous);
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (stream.handle != nullptr)
    check(cudaStreamIsCapturing(native(stream), &status), "use the stream");
  return status != cudaStreamCaptureStatusNone;
}

void raise_pending(Stream stream) {
  if (has_fault(Device::get(stream.device)) && !is_capturing(stream)) raise_fault(stream.device);
}

void synchronize(Stream stream) {
  const DeviceGuard guard(stream.device);
  enforce(!is_capturing(stream), "a result cannot be read back while a CUDA graph is captured");
  check(cudaStreamSynchronize(native(stream)), "finish the stream's work");
  run_due_callbacks();
  raise_fault(stream.device);
}

void synchronize_device(int device) {
  const DeviceGuard guard(device);
  check(cudaDeviceSynchronize(), "finish the device's work");
  run_due_callbacks();
  raise_fault(device);
}

bool allows_tf32() { return tf32_allowed.load(std::memory_order_relaxed); }
void set_allow_tf32(bool allowed) { tf32_allowed = allowed; }

KernelScope::KernelScope(OpsmithContext& context, Stream stream, const OpsmithOp* op,
                         bool mutates) {
  static std::atomic<unsigned> threads = 0;
  static thread_local const unsigned slot = threads++ % Device::kThreadSlots;
  const Device& device = Device::get(stream.device);
  Device::Words* words = device.words;
  cuda_ = {
      .index = stream.device,
      .multiprocessors = device.multiprocessors,
      .shared_bytes = device.shared_bytes,
      .allow_tf32 = allows_tf32(),
      // Nothing is updated in place from the results of an op that failed.
      .guarded = mutates,
      .op = op,
      .flag = {words->stopped + slot, &words->claimed, &device.mailbox->fault,
               &device.mailbox->ready},
      .zeros = words->zeros,
      .map = run_map,
      .rows = run_rows,
      .reduce = reduce,
      .handle = library_handle,
      .symbol = library_symbol,
      .read_back =
          [](const OpsmithContext* self, void* host, const void* source, Index bytes) {
            return serve(*self, [&] { download(stream_of(self), host, source, bytes); });
          },
  };
  context.stream = stream.handle;
  context.cuda = &cuda_;
  context.copy = copy;
  context.allocate = [](const OpsmithContext* self, Index bytes) {
    void* block = nullptr;
    serve(*self, [&] { block = allocate(stream_of(self), bytes); });
    return block;
  };
  context.release = [](const OpsmithContext* self, void* block) {
    release(stream_of(self), block);
  };
  previous_ = DeviceGuard::enter(stream.device);
}

KernelScope::~KernelScope() { DeviceGuard::leave(cuda_.index, previous_); }

}  // namespace opsmith::cuda
