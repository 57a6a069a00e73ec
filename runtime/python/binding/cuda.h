// What opsmith.cuda is written in.
#pragma once

#include <nanobind/nanobind.h>

namespace opsmith::python {

void bind_cuda(nanobind::module_& module);

}  // namespace opsmith::python
