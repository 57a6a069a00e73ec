// opsmith.LoDTensor.
#include "program/lod_tensor.h"

#include <nanobind/stl/vector.h>

#include "python/binding/errors.h"
#include "python/binding/numpy.h"
#include "python/binding/program.h"

namespace opsmith::python {
namespace {

using namespace nb::literals;

LoD read_lod(nb::handle given) {
  LoD lod;
  if (!nb::try_cast(given, lod)) {
    throw SignatureError("a LoD is a list of levels, each a list of integers, such as [[0, 2, 5]]");
  }
  return lod;
}

LoDTensor from_sequences(const nb::iterable& sequences) {
  std::vector<Tensor> tensors;
  for (const nb::handle sequence : sequences) tensors.push_back(to_tensor(sequence));
  return LoDTensor::from_sequences(tensors);
}

nb::object sequences(const LoDTensor& self) {
  nb::object items = to_array(self);
  for (std::size_t level = self.lod().size(); level-- > 0;) {
    const std::vector<Index>& offsets = self.lod()[level];
    nb::list groups;
    for (std::size_t i = 1; i < offsets.size(); ++i) {
      groups.append(items[nb::slice(offsets[i - 1], offsets[i])]);
    }
    items = groups;
  }
  return items;
}

}  // namespace

void bind_lod_tensor(nb::module_& module) {
  nb::class_<LoDTensor>(
      module, "LoDTensor", nb::is_final(),
      "Rows that are grouped into sequences by levels of offsets, outermost first: [[0, 2, 5]] is "
      "two sequences, of 2 and 3 rows. It shares the memory of `rows`.")
      .def(
          "__init__",
          [](LoDTensor* self, nb::handle rows, nb::handle lod) {
            new (self) LoDTensor(to_tensor(rows), read_lod(lod));
          },
          "rows"_a, "lod"_a)
      .def_static("from_sequences", from_sequences, "sequences"_a,
                  "Joins arrays that differ only in their first dim into one level.")
      .def_prop_ro("lod", &LoDTensor::lod)
      .def_prop_ro(
          "shape",
          [](const LoDTensor& self) {
            return nb::tuple(nb::cast(std::vector(self.shape().begin(), self.shape().end())));
          })
      .def_prop_ro("dtype", [](const LoDTensor& self) { return numpy_dtype(self.dtype()); })
      .def(
          "numpy", [](const LoDTensor& self) { return to_array(self); },
          "All rows, as an array that shares their memory.")
      .def("sequences", sequences, "An array for each sequence, in a list for each outer level.")
      .def(
          "__array__",
          [](const LoDTensor& self, nb::handle dtype, nb::handle copy) {
            return nb::module_::import_("numpy").attr("array")(to_array(self), dtype,
                                                               "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__reduce__",
           [](nb::handle self) {
             return nb::make_tuple(self.type(),
                                   nb::make_tuple(self.attr("numpy")(), self.attr("lod")));
           })
      .def("__repr__", [](const LoDTensor& self) {
        return nb::str("opsmith.LoDTensor({!r}, {})").format(to_array(self), self.lod());
      });
}

}  // namespace opsmith::python
