// Device memory: closed to the host, full of NaN when it is new, and checked for overruns.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <span>

#include "emulator.h"

namespace emulator {
namespace {

constexpr std::size_t kCapacity = std::size_t{8} << 30;
constexpr std::size_t kFence = 256;
constexpr char kPoison = -1;

struct Heap {
  char* base = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t top = 0;
  std::size_t in_use = 0;
  std::map<char*, std::size_t> sizes;
  std::multimap<std::size_t, char*> spare;
  std::mutex mutex;
};

Heap& heap() {
  static auto* const instance = [] {
    auto* made = new Heap;
    // Large pages are far quicker to open and close.
    madvise(made->base, kCapacity, MADV_HUGEPAGE);
    return made;
  }();
  return *instance;
}

std::size_t room_for(std::size_t bytes) { return std::bit_ceil(bytes + 2 * kFence); }

cudaError_t allocate(void** result, std::size_t bytes) {
  Heap& all = heap();
  std::unique_lock lock(all.mutex);
  char* block = all.base + all.top + kFence;
  if (bytes > kCapacity) return cudaErrorMemoryAllocation;
  if (const auto node = all.spare.extract(room_for(bytes))) {
    block = node.mapped();
  } else if (all.top + room_for(bytes) <= kCapacity) {
    all.top += room_for(bytes);
  } else {
    return cudaErrorMemoryAllocation;
  }
  all.in_use += all.sizes[block] = bytes;
  *result = block;
  lock.unlock();
  return submit(nullptr, [=] { std::memset(block - kFence, kPoison, bytes + 2 * kFence); });
}

}  // namespace

void open_memory(bool open) {
  mprotect(heap().base, kCapacity, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

}  // namespace emulator

using emulator::heap, emulator::submit;

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaMalloc(void** result, size_t bytes) { return emulator::allocate(result, bytes); }

cudaError_t cudaMallocFromPoolAsync(void** result, size_t bytes, cudaMemPool_t, cudaStream_t) {
  return emulator::allocate(result, bytes);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t) {
  return submit(nullptr, [block = static_cast<char*>(memory)] {
    using emulator::kFence, emulator::kPoison;
    const std::lock_guard lock(heap().mutex);
    const auto node = heap().sizes.extract(block);
    if (!node) emulator::stop("memory was freed twice");
    for (char* fence : {block - kFence, block + node.mapped()}) {
      if (std::count(fence, fence + kFence, kPoison) != kFence)
        emulator::stop("a kernel wrote outside its memory");
    }
    std::memset(block, kPoison, node.mapped());
    heap().in_use -= node.mapped();
    heap().spare.emplace(emulator::room_for(node.mapped()), block);
  });
}

cudaError_t cudaHostAlloc(void** result, size_t bytes, unsigned) {
  *result = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return submit(stream, [=] { std::memmove(target, source, bytes); });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return submit(stream, [=] { std::memset(target, value, bytes); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void*) {
  attributes->type = cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) {
  *unused = (*total = emulator::kCapacity) - heap().top;
  return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr which, void* value) {
  *static_cast<std::uint64_t*>(value) =
      which == cudaMemPoolAttrUsedMemCurrent ? heap().in_use : heap().top;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
