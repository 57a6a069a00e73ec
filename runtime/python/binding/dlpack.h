// Tensors to and from other frameworks, and the ownership that crosses with them.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>

#include "core/tensor.h"

namespace opsmith::python {

// A Python object that shares ownership of the tensor's memory.
nanobind::object keep_alive(const Tensor& tensor);

// Holds a reference to `object` until it is called, on any thread.
std::function<void()> releaser(nanobind::object object);

Tensor from_dlpack(nanobind::handle object);

// The array as a tensor, if it is in GPU memory. `written` says that opsmith may write to it.
std::optional<Tensor> find_device_tensor(nanobind::handle object, bool written);

// `__dlpack__`, and `__dlpack_device__`.
nanobind::object to_dlpack(const Tensor& tensor, const nanobind::kwargs& options);
nanobind::tuple dlpack_device(const Tensor& tensor);

}  // namespace opsmith::python
