// Calls cuBLAS or cuDNN, which the host loads on first use. An op library links neither.
#pragma once

#include "opsmith/cuda/context.h"

namespace opsmith::cuda {

// The library's handle for this thread and device, set to the context's stream.
inline void* handle(const CudaContext& ctx, OpsmithCudaLibrary library) {
  void* found = ctx.device().handle(&ctx.raw(), library);
  if (found == nullptr) throw Reported{};
  return found;
}

// A function of the library that returns 0 for success. Keep it in a static, to look it up once:
//
//   static const LibraryFunction<decltype(cublasSetMathMode)> set_mode(ctx, kOpsmithCublas,
//   "cublasSetMathMode");
template <typename Signature>
class LibraryFunction {
 public:
  LibraryFunction(const CudaContext& ctx, OpsmithCudaLibrary library, const char* name)
      : name_(name),
        function_(reinterpret_cast<Signature*>(ctx.device().symbol(&ctx.raw(), library, name))) {
    if (function_ == nullptr) throw Reported{};
  }

  template <typename... Arguments>
  int status(Arguments... arguments) const {
    return static_cast<int>(function_(arguments...));
  }

  // Ends the call unless the function succeeds.
  template <typename... Arguments>
  void operator()(const CudaContext& ctx, Arguments... arguments) const {
    if (const int code = status(arguments...)) ctx.fail("{} failed with status {}", {name_, code});
  }

 private:
  const char* name_;
  Signature* function_;
};

}  // namespace opsmith::cuda
