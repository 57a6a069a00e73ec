// runtime.h for a build without CUDA. Nothing gets past `find_device`.
#include <tuple>

#include "core/cuda/runtime.h"
#include "core/error.h"

namespace opsmith::cuda {
namespace {

[[noreturn]] void refuse() {
  fail("this build of opsmith has no CUDA kernels; build it again with nvcc on the PATH, and ",
       "without OPSMITH_CUDA=OFF");
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter, performance-unnecessary-value-param)
bool is_built() { return false; }
int device_count() { return 0; }
int find_device(int) { refuse(); }
int architecture(int) { refuse(); }
void* allocate(Stream, Index) { refuse(); }
void release(Stream, void*) noexcept {}
void empty_cache(int) { refuse(); }
MemoryStats memory_stats(int) { refuse(); }
void upload(Stream, void*, const void*, Index) { refuse(); }
void download(Stream, void*, const void*, Index) { refuse(); }
void copy_bytes(Stream, void*, const void*, Index) { refuse(); }
void clear(Stream, void*, Index) { refuse(); }
void synchronize(Stream) { refuse(); }
void synchronize_device(int) { refuse(); }
void raise_pending(Stream) { refuse(); }
bool is_recording() { return false; }
void order(Stream, Stream) { refuse(); }
void when_done(Stream, std::function<void()>) noexcept {}
bool allows_tf32() { return false; }
void set_allow_tf32(bool) {}

KernelScope::KernelScope(OpsmithContext&, Stream, const OpsmithOp*, bool) { refuse(); }
KernelScope::~KernelScope() { std::ignore = std::tie(previous_, cuda_); }

struct Graph::State {};
Graph::Graph(Stream, const std::function<void(Stream)>&) { refuse(); }
Graph::~Graph() = default;
void Graph::launch() const { refuse(); }
// NOLINTEND(readability-named-parameter, performance-unnecessary-value-param)

}  // namespace opsmith::cuda
