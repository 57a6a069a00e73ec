// Saved models, checkpoints and drawings in Python.
#pragma once

#include <nanobind/nanobind.h>

namespace opsmith::python {

void bind_saved(nanobind::module_& module);

}  // namespace opsmith::python
