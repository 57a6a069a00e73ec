// The XLA handlers, as the capsules that JAX registers.
#include "hosts/jax/handler.h"
#include "python/binding/hosts.h"

namespace opsmith::python {

namespace nb = nanobind;

void bind_jax(nb::module_& module) {
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(xla::handle_on_cpu));
    handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(xla::handle_on_cuda));
    return handlers;
  });
}

}  // namespace opsmith::python
