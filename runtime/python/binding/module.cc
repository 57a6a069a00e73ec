// The extension module `opsmith._core`.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/registry.h"
#include "core/thread_pool.h"
#include "python/binding/attrs.h"
#include "python/binding/cuda.h"
#include "python/binding/dlpack.h"
#include "python/binding/errors.h"
#include "python/binding/function.h"
#include "python/binding/hosts.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"
#include "python/binding/probe.h"
#include "python/binding/program.h"
#include "python/binding/saved.h"

namespace opsmith::python {
namespace {

using namespace nb::literals;

void bind_tensor(nb::module_& module) {
  auto type =
      nb::class_<Tensor>(
          module, "Tensor", nb::is_final(), nb::pooled(),
          "The native tensor. It shares the memory of the array that it is made from, "
          "unless `device` names another.")
          .def(
              "__init__",
              [](Tensor* self, nb::handle array, std::optional<std::string_view> device) {
                const Tensor tensor = to_tensor(array);
                new (self) Tensor(device ? to_place(tensor, Place::parse(*device)) : tensor);
              },
              "array"_a, "device"_a = nb::none())
          .def_prop_ro("device", [](const Tensor& self) { return self.place().name(); })
          .def(
              "to",
              [](const Tensor& self, std::string_view device) {
                return to_place(self, Place::parse(device));
              },
              "device"_a,
              "A copy on another device; or on its own, a tensor that shares its memory.")
          .def_prop_ro(
              "shape",
              [](const Tensor& self) {
                return nb::tuple(nb::cast(std::vector(self.shape().begin(), self.shape().end())));
              })
          .def_prop_ro("dtype", [](const Tensor& self) { return numpy_dtype(self.dtype()); })
          .def_prop_ro("T", &Tensor::transposed, "A view with the axes in the opposite order.")
          .def_prop_ro("ndim", &Tensor::rank)
          .def_prop_ro("size", &Tensor::size)
          .def("numpy", to_array,
               "A NumPy array that shares this tensor's memory, or from a GPU, a copy.")
          .def(
              "__array__",
              [](const Tensor& self, nb::handle dtype, nb::handle copy) {
                enforce(!self.place().is_cuda() || !copy.is(Py_False),
                        "a tensor on a GPU cannot become a NumPy array without a copy");
                return nb::module_::import_("numpy").attr("array")(to_array(self), dtype,
                                                                   "copy"_a = copy);
              },
              "dtype"_a = nb::none(), "copy"_a = nb::none())
          .def("__dlpack__", to_dlpack)
          .def("__dlpack_device__", dlpack_device)
          .def("__bool__", [](const Tensor& self) { return to_array(self).attr("__bool__")(); })
          .def("__float__", [](const Tensor& self) { return nb::float_(to_array(self)); })
          .def("__reduce__",
               [](nb::handle self) {
                 return nb::make_tuple(self.type(),
                                       nb::make_tuple(self.attr("numpy")(), self.attr("device")));
               })
          .def("__repr__", [](const Tensor& self) {
            const char* form =
                self.place().is_cuda() ? "opsmith.Tensor({!r}, {!r})" : "opsmith.Tensor({!r})";
            return nb::str(form).format(to_array(self), self.place().name());
          });
  tensor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
}

void bind_registry(nb::module_& module) {
  nb::class_<Op>(module, "Op")
      .def_prop_ro("name", &Op::name)
      .def_prop_ro("type", &Op::type)
      .def_prop_ro("has_cuda_kernels",
                   [](const Op& self) { return !self.kernels(kOpsmithCuda).empty(); })
      .def_prop_ro("grad", &Op::grad, nb::rv_policy::reference);
  module.def("load_library", [](const std::filesystem::path& path, std::string_view alias) {
    return Registry::global().load(path, alias);
  });
  module.def(
      "get_op", [](std::string_view type) { return &Registry::global().get(type); },
      nb::rv_policy::reference);
  module.def("op_types", [] { return Registry::global().types(); });
}

void bind_settings(nb::module_& module) {
  module.def("cpu_level", cpu_level, "The instruction set that opsmith runs with.");
  module.def("get_num_threads", num_threads, "How many threads an op may use.");
  module.def("set_num_threads", set_num_threads, "count"_a, "Sets how many threads an op may use.");
  module.def("seed", set_seed, "seed"_a,
             "Makes the random ops repeatable where they are given no seed.");
  module.def("set_cache_limit", memory::set_cache_limit, "bytes"_a,
             "Sets how much freed memory is kept for reuse. 0 returns it all.");
  module.def("reset_peak_memory", memory::reset_peak, "Starts `memory_stats()['peak']` afresh.");
  module.def(
      "memory_stats",
      [] {
        const memory::Stats stats = memory::stats();
        return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(
            "in_use"_a = stats.in_use, "peak"_a = stats.peak, "cached"_a = stats.cached,
            "cache_limit"_a = stats.cache_limit, "allocations"_a = stats.allocations,
            "system_allocations"_a = stats.system_allocations);
      },
      "The allocator's bytes and counts.");
}

}  // namespace
}  // namespace opsmith::python

NB_MODULE(_core, module) {
  using namespace opsmith::python;
  // Ops and their functions are kept on purpose, for the life of the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  import_numpy();
  bind_tensor(module);
  bind_registry(module);
  bind_function(module);
  bind_probe(module);
  bind_program(module);
  bind_executor(module);
  bind_op_proto(module);
  bind_saved(module);
  bind_settings(module);
  bind_cuda(module);
  bind_schema(module);
  bind_torch(module);
  bind_jax(module);
}
