// Loads cuBLAS and cuDNN on first use, so that nothing else pays for them or needs them.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/cuda/device.h"
#include "core/fault.h"

namespace opsmith::cuda {
namespace {

struct Library {
  const char* title;
  const char* file;
  const char* folder;  // Where the build found it, for when the loader's own search fails.
  const char* create;
  const char* set_stream;
};

constexpr std::array<Library, 2> kLibraries{{
    {"cuBLAS", OPSMITH_CUBLAS, OPSMITH_CUBLAS_FOLDER, "cublasCreate_v2", "cublasSetStream_v2"},
    {"cuDNN", OPSMITH_CUDNN, OPSMITH_CUDNN_FOLDER, "cudnnCreate", "cudnnSetStream"},
}};

void* load(int index) {
  static std::array<std::atomic<void*>, kLibraries.size()> loaded;
  const Library& library = kLibraries.at(index);
  if (loaded[index] == nullptr) loaded[index] = dlopen(library.file, RTLD_LAZY);
  if (loaded[index] == nullptr) {
    loaded[index] = dlopen(cat(library.folder, "/", library.file).c_str(), RTLD_LAZY);
  }
  if (loaded[index] != nullptr) return loaded[index];
  throw Error(cat("this op needs ", library.title, " on CUDA, but ", library.file,
                  " could not be loaded; install it, and add its folder to LD_LIBRARY_PATH"));
}

void* find(int library, const char* name) {
  void* symbol = dlsym(load(library), name);
  if (symbol == nullptr) throw Error(cat(kLibraries[library].file, " has no function ", name));
  return symbol;
}

// A handle serves one thread at a time. It is costly to make, so it outlives its thread.
class Handles {
 public:
  Handles() = default;
  Handles(const Handles&) = delete;
  ~Handles() {
    const std::lock_guard lock(spare().mutex);
    for (const auto& [key, handle] : mine_) spare().handles.emplace(key, handle);
  }

  void* get(int library, Stream stream) {
    const Key key(library, stream.device);
    auto found = mine_.find(key);
    if (found == mine_.end()) found = mine_.emplace(key, take(key)).first;
    const auto [handle, set_stream] = found->second;
    if (const int status = set_stream(handle, stream.handle); status != 0) {
      throw Error(cat(kLibraries[library].set_stream, " failed with status ", status));
    }
    return handle;
  }

 private:
  using Key = std::pair<int, int>;
  struct Handle {
    void* raw;
    int (*set_stream)(void*, void*);
  };
  struct Spare {
    std::mutex mutex;
    std::multimap<Key, Handle> handles;
  };

  static Spare& spare() {
    static auto* const all = new Spare;
    return *all;
  }

  static Handle take(Key key) {
    const std::lock_guard lock(spare().mutex);
    if (const auto node = spare().handles.extract(key)) return node.mapped();
    const Library& library = kLibraries.at(key.first);
    const BesideCapture relaxed;
    Handle handle{nullptr,
                  reinterpret_cast<int (*)(void*, void*)>(find(key.first, library.set_stream))};
    const auto create = reinterpret_cast<int (*)(void**)>(find(key.first, library.create));
    if (const int status = create(&handle.raw); status != 0) {
      throw Error(cat(library.title, " could not start: status ", status));
    }
    return handle;
  }

  std::map<Key, Handle> mine_;
};

}  // namespace

void* library_handle(const OpsmithContext* context, int library) noexcept {
  static thread_local Handles handles;
  void* handle = nullptr;
  serve(*context, [&] { handle = handles.get(library, {context->cuda->index, context->stream}); });
  return handle;
}

void* library_symbol(const OpsmithContext* context, int library, const char* name) noexcept {
  void* symbol = nullptr;
  serve(*context, [&] { symbol = find(library, name); });
  return symbol;
}

}  // namespace opsmith::cuda
