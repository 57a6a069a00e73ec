// NumPy arrays as tensors and back, through NumPy's C API, which is the fastest way there is.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>

#include "core/arena.h"
#include "core/tensor.h"

namespace opsmith::python {

namespace nb = nanobind;

void import_numpy();

bool is_array(nb::handle object);

// Whether it is a NumPy dtype or scalar type.
bool is_dtype(nb::handle object);

// Of an array, a dtype or a scalar type; nothing if opsmith has no such dtype.
std::optional<DType> find_dtype(nb::handle object);
std::string dtype_text(nb::handle object);
nb::object numpy_dtype(DType dtype);

// `numpy.asarray`. A masked array is a CheckError, since its mask would be lost.
nb::object as_array(nb::handle object);

// Whether a kernel can use the array's own memory: it is aligned, and in native byte order.
bool is_usable(nb::handle array);
bool is_writable(nb::handle array);
nb::object usable_copy(nb::handle array);

// Of a usable array of `dtype`. The shape and strides go into `arena`.
OpsmithTensor view_of(nb::handle array, DType dtype, Arena& arena);

// A new dense array for an output, whose `data` it sets.
nb::object new_array(OpsmithTensor& output);

// A dense array over memory of `array`, and writable if that is.
nb::object view_into(nb::handle array, const OpsmithTensor& view);

// Shares the tensor's memory, or copies it from a GPU.
nb::object to_array(const Tensor& tensor);

// Tensor::to, without the GIL.
Tensor to_place(const Tensor& tensor, Place place);

// Shares the memory of an array, or of anything that speaks DLPack. If that cannot be done, the
// tensor is a copy, and is read-only so that no write is lost.
Tensor to_tensor(nb::handle object);

}  // namespace opsmith::python
