// The PyTorch adapter in Python.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "hosts/torch/boxed.h"
#include "hosts/torch/shim.h"
#include "python/binding/hosts.h"
#include "python/binding/torch_direct.h"
#include "python/binding/torch_op.h"

namespace opsmith::python {

void bind_torch(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace nb::literals;
  using Objects = std::vector<nb::object>;
  module.def("torch_load",
             [](const std::string& library, Objects plain_types, Objects dtypes, Objects observers,
                nb::object forward_ad, nb::object is_grad_enabled) {
               torch::load_shim(library.c_str());
               set_torch_module({std::move(plain_types), std::move(dtypes), std::move(observers),
                                 std::move(forward_ad), std::move(is_grad_enabled)});
             });
  module.def("torch_implement", torch::implement);
  module.def("torch_rethrow", torch::rethrow_kernel_error);
  nb::class_<TorchOp>(module, "TorchOp")
      .def(nb::init<const Op&, nb::object, TorchOp*>(), "op"_a, "dispatch"_a, "grad"_a.none(),
           nb::keep_alive<1, 4>())
      .def_prop_ro("is_constant", &TorchOp::is_constant)
      .def("set_apply", &TorchOp::set_apply)
      .def("call", &TorchOp::call)
      .def("record", &TorchOp::record)
      .def("forward", &TorchOp::forward)
      .def("backward", &TorchOp::backward);
}

}  // namespace opsmith::python
