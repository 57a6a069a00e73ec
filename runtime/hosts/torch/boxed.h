// Ops as kernels of PyTorch's dispatcher.
//
// The operator's arguments are the op's inputs, then its attrs, then `Device? device` if it has no
// inputs, then `int wanted` if it `takes_wanted`. It returns every output; one that is absent is an
// undefined tensor. A `scalar` attr comes as text, since the stable interface has no such type.
#pragma once

#include <string>

#include "core/op.h"

namespace opsmith::torch {

// Makes `op` the kernel, on every device, of the operator `name` that is defined in `library`.
void implement(const Op& op, const std::string& library, const std::string& name);

// PyTorch passes on only the text of an exception. If `text` is that of the last one that a kernel
// threw on this thread, this throws it again as it was.
void rethrow_kernel_error(std::string_view text);

}  // namespace opsmith::torch
