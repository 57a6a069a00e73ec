#include "hosts/torch/shim.h"

#include <dlfcn.h>

#include <algorithm>

#include "core/error.h"

namespace opsmith::torch {

Shim shim{};

std::optional<DType> Shim::find_dtype(int code) const {
  const auto* found = std::ranges::find(dtypes, code);
  if (found == dtypes.end()) return std::nullopt;
  return static_cast<DType>(found - dtypes.begin());
}

void load_shim(const char* library) {
  // A look-up through this handle also searches the libraries that it depends on.
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) throw Error(cat("PyTorch's library ", library, " is not loaded"));
  const auto find = [&]<typename F>(F& function, const std::string& name) {
    function = reinterpret_cast<F>(dlsym(handle, name.c_str()));
  };
  const auto need = [&](auto& function, const std::string& name) {
    find(function, name);
    if (function == nullptr) {
      throw Error(cat("opsmith needs PyTorch 2.10 or later; this one has no ", name));
    }
  };
  const auto code = [&](const std::string& name) {
    std::int32_t (*function)() = nullptr;
    need(function, name);
    return function();
  };

  Shim found{};
  need(found.delete_tensor, "aoti_torch_delete_tensor_object");
  need(found.is_defined, "aoti_torch_is_defined");
  need(found.get_dim, "aoti_torch_get_dim");
  need(found.get_sizes, "aoti_torch_get_sizes");
  need(found.get_strides, "aoti_torch_get_strides");
  need(found.get_dtype, "aoti_torch_get_dtype");
  need(found.get_layout, "aoti_torch_get_layout");
  need(found.get_device_type, "aoti_torch_get_device_type");
  need(found.get_device_index, "aoti_torch_get_device_index");
  need(found.get_const_data, "torch_get_const_data_ptr");
  need(found.get_mutable_data, "torch_get_mutable_data_ptr");
  need(found.new_undefined, "aoti_torch_new_uninitialized_tensor");
  need(found.empty_strided, "aoti_torch_empty_strided");
  need(found.reinterpret, "aoti_torch__reinterpret_tensor");
  need(found.clone, "aoti_torch_clone");
  need(found.new_list, "torch_new_list_reserve_size");
  need(found.list_size, "torch_list_size");
  need(found.list_item, "torch_list_get_item");
  need(found.list_append, "torch_list_push_back");
  need(found.delete_list, "torch_delete_list");
  need(found.string_size, "torch_string_length");
  need(found.string_data, "torch_string_c_str");
  need(found.delete_string, "torch_delete_string");
  need(found.new_library, "aoti_torch_library_init_impl");
  need(found.implement, "torch_library_impl");
  need(found.parallel_for, "torch_parallel_for");
  need(found.get_num_threads, "torch_get_num_threads");
  find(found.get_cuda_stream, "aoti_torch_get_current_cuda_stream");
  find(found.last_error, "torch_exception_get_what_without_backtrace");
  find(found.is_neg, "torch_is_neg");
  find(found.has_storage, "torch_has_storage");
  find(found.from_python, "torch_tensor_from_pyobject");
  find(found.to_python, "torch_tensor_to_pyobject");
  found.cpu = code("aoti_torch_device_type_cpu");
  found.cuda = code("aoti_torch_device_type_cuda");
  found.meta = code("aoti_torch_device_type_meta");
  found.strided = code("aoti_torch_layout_strided");
  for (int i = 0; i < kDTypeCount; ++i) {
    found.dtypes[i] = code(cat("aoti_torch_dtype_", kDTypeNames[i]));
  }
  shim = found;
}

void fail_to(const char* action) {
  // Not an Error, so that Python sees a RuntimeError, as it would have from PyTorch itself.
  throw std::runtime_error(cat("PyTorch could not ", action,
                               shim.last_error == nullptr ? "" : cat(": ", shim.last_error())));
}

}  // namespace opsmith::torch
