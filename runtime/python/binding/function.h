// An op as a Python function on arrays. It is a vectorcall type of its own, because going through
// a general binding would cost more than a small op does.
#pragma once

#include <nanobind/nanobind.h>

namespace opsmith::python {

// Adds `make_function` and `vjp`.
void bind_function(nanobind::module_& module);

}  // namespace opsmith::python
