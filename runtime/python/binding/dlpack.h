// Tensors to and from other frameworks, and the ownership that crosses with them.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "core/tensor.h"

namespace opsmith::python {

// A Python object that shares ownership of the tensor's memory.
nanobind::object keep_alive(const Tensor& tensor);

// Holds a reference to `object` until it is called, on any thread.
std::function<void()> releaser(nanobind::object object);

Tensor from_dlpack(nanobind::handle object);

// An object with `__dlpack__`.
nanobind::object to_dlpack(const Tensor& tensor);

}  // namespace opsmith::python
