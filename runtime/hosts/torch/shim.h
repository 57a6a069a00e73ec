// The part of PyTorch's stable C interface that the adapter uses, as found in the loaded libtorch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/dtypes.h"

namespace opsmith::torch {

// Opaque to us. A pointer to one is a handle, which its holder must delete.
struct AtenTensor;
struct AtenList;
struct AtenString;
struct AtenLibrary;

// One argument or result on the stack of a boxed kernel: a number's bits, or a handle.
using Boxed = std::uint64_t;
using BoxedKernel = void (*)(Boxed* stack, std::uint64_t arguments, std::uint64_t results);

// The version whose conventions the adapter follows, 2.10. Later ones keep to them on request.
inline constexpr std::uint64_t kShimVersion = std::uint64_t{2} << 56U | std::uint64_t{10} << 48U;

// Each function returns 0 on success.
struct Shim {
  template <typename... Arguments>
  using Function = std::int32_t (*)(Arguments...);

  Function<AtenTensor*> delete_tensor;
  Function<AtenTensor*, bool*> is_defined;
  Function<AtenTensor*, Index*> get_dim;
  Function<AtenTensor*, Index**> get_sizes, get_strides;
  Function<AtenTensor*, int*> get_dtype, get_layout, get_device_type, get_device_index;
  Function<AtenTensor*, const void**> get_const_data;
  Function<AtenTensor*, void**> get_mutable_data;
  Function<AtenTensor**> new_undefined;
  Function<Index, const Index*, const Index*, int, int, int, AtenTensor**> empty_strided;
  Function<AtenTensor*, Index, const Index*, const Index*, Index, AtenTensor**> reinterpret;
  Function<AtenTensor*, AtenTensor**> clone;

  Function<std::size_t, AtenList**> new_list;
  Function<AtenList*, std::size_t*> list_size;
  Function<AtenList*, std::size_t, Boxed*> list_item;
  Function<AtenList*, Boxed> list_append;
  Function<AtenList*> delete_list;
  Function<AtenString*, std::size_t*> string_size;
  Function<AtenString*, const char**> string_data;
  Function<AtenString*> delete_string;

  Function<const char*, const char*, const char*, std::uint32_t, AtenLibrary**> new_library;
  Function<AtenLibrary*, const char*, BoxedKernel, std::uint64_t> implement;

  Function<Index, Index, Index, void (*)(Index, Index, void*), void*> parallel_for;
  Function<std::uint32_t*> get_num_threads;

  // The rest are null where this PyTorch lacks them.
  Function<int, void**> get_cuda_stream;
  const char* (*last_error)();                // From 2.13.
  Function<AtenTensor*, bool*> has_storage;   // This and the next two: from 2.14.
  Function<void*, AtenTensor**> from_python;  // With the GIL held.
  Function<AtenTensor*, void*, void**> to_python;
  Function<AtenTensor*, bool*> is_neg;  // From 2.16.

  // PyTorch's codes.
  int cpu, cuda, meta, strided;
  std::array<int, kDTypeCount> dtypes;

  std::optional<DType> find_dtype(int code) const;
};

// Empty until `load_shim`.
extern Shim shim;

// `library` is a shared object of PyTorch that the process has loaded, such as that of `torch._C`.
void load_shim(const char* library);

[[noreturn, gnu::cold]] void fail_to(const char* action);

// Throws unless `status` is success. `action` completes "PyTorch could not ...".
inline void check(std::int32_t status, const char* action = "describe a tensor") {
  if (status != 0) fail_to(action);
}

// The result of a function of the shim that has one.
template <typename Result, typename Handle>
Result get(Shim::Function<Handle, Result*> function, Handle handle) {
  Result result{};
  check(function(handle, &result));
  return result;
}

struct DeleteTensor {
  void operator()(AtenTensor* tensor) const { shim.delete_tensor(tensor); }
};
using OwnedTensor = std::unique_ptr<AtenTensor, DeleteTensor>;

}  // namespace opsmith::torch
