// Runs a kernel under watch, for `opsmith.testing`: on poisoned memory between guard bands, and
// with its ranges in a chosen order.
#pragma once

#include <nanobind/nanobind.h>

namespace opsmith::python {

// Adds `probe`.
void bind_probe(nanobind::module_& module);

}  // namespace opsmith::python
