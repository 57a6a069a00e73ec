#include "python/binding/hosts.h"

namespace opsmith::python {

void bind_jax(nanobind::module_& /*module*/) {}

}  // namespace opsmith::python
