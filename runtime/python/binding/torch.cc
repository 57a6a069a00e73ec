#include "python/binding/hosts.h"

namespace opsmith::python {

void bind_torch(nanobind::module_& /*module*/) {}

}  // namespace opsmith::python
