// The Python side of the adapters in runtime/hosts.
#pragma once

#include <nanobind/nanobind.h>

namespace opsmith::python {

void bind_schema(nanobind::module_& module);
void bind_torch(nanobind::module_& module);
void bind_jax(nanobind::module_& module);

}  // namespace opsmith::python
