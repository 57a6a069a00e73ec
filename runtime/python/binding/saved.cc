// Each function works on a clone, since without the GIL another thread may change the program.
#include "python/binding/saved.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "program/draw.h"
#include "program/saved.h"
#include "python/binding/program.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;
using std::filesystem::path;

template <typename Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

Names names_in(const Program& program, const std::vector<nb::object>& variables) {
  Names names;
  for (const nb::object& variable : variables) {
    const VariableHandle* handle = as_variable(variable);
    names.push_back(handle == nullptr ? nb::cast<std::string>(variable)
                                      : program.variables()[handle->index_in(program)].name);
  }
  return names;
}

}  // namespace

void bind_saved(nb::module_& module) {
  module.def("save_model", [](const path& folder, const Program& program, Executor& executor,
                              const std::vector<nb::object>& fetch, bool for_inference) {
    const Names names = names_in(program, fetch);
    const Program clone = program.clone();
    without_gil([&] { save_model(folder, clone, executor, names, for_inference); });
  });
  module.def("load_model", [](const path& folder, Program& program, Executor& executor) {
    Model model = without_gil([&] { return load_model(folder, executor); });
    program = std::move(model.program);
    return std::pair(model.feeds, model.fetches);
  });
  module.def("save_checkpoint", [](const path& folder, const Program& program, Executor& executor,
                                   const std::string& extra) {
    const Program clone = program.clone();
    without_gil([&] { save_checkpoint(folder, clone, executor, extra); });
  });
  module.def("load_checkpoint",
             [](const path& folder, const Program& program, Executor& executor, bool strict) {
               const Program clone = program.clone();
               return without_gil([&] { return load_checkpoint(folder, clone, executor, strict); });
             });
  module.def("draw", [](const Program& program) {
    const std::string text = draw(program);
    return nb::bytes(text.data(), text.size());
  });
}

}  // namespace opsmith::python
