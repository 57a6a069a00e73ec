#include "python/binding/program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "program/backward.h"
#include "program/desc.h"
#include "python/binding/attrs.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

using namespace nb::literals;
using Shape = std::vector<std::optional<Index>>;
using Handles = std::vector<const VariableHandle*>;

std::uint64_t seed_or_next(std::optional<Index> seed) {
  if (seed) return *seed;
  const auto [global, counter] = next_random_state();
  return static_cast<std::uint64_t>(global) ^ (counter + 1) * std::uint64_t{0xd1342543de82ef95};
}

VarInfo declared(std::string name, VarKind kind, const Shape& shape, const std::string& dtype) {
  const auto parsed = parse_dtype(dtype);
  enforce(parsed.has_value(), "'", name, "' has dtype ", dtype, ", which opsmith does not have");
  VarInfo info{std::move(name), kind, *parsed};
  for (const auto& dim : shape) {
    if (dim && *dim < 0) fail("'", info.name, "' has the dim ", *dim, "; write None for any size");
    info.shape.push_back(dim.value_or(OPSMITH_UNKNOWN));
  }
  return info;
}

std::string add_data(Program& self, std::string name, const Shape& shape, const std::string& dtype,
                     int lod_level) {
  const VarInfo info = declared(std::move(name), VarKind::kData, shape, dtype);
  return self.add_data(info.name, info.dtype, info.shape, lod_level).name;
}

// `first_value` is the attrs of `op`, or else an array.
std::string add_persistent(Program& self, std::string name, const Shape& shape,
                           const std::string& dtype, bool is_parameter, bool shared,
                           bool stop_gradient, const Op* op, nb::handle first_value) {
  VarInfo info =
      declared(std::move(name), is_parameter ? VarKind::kParameter : VarKind::kState, shape, dtype);
  info.shared = shared;
  info.stop_gradient = stop_gradient;
  Initializer initializer{.op = op};
  if (op == nullptr) {
    initializer.value = to_tensor(first_value);
  } else {
    initializer.attrs = to_attrs(*op, nb::cast<nb::dict>(first_value));
  }
  return self.add_persistent(std::move(info), std::move(initializer)).name;
}

Names append_gradients(Program& self, const VariableHandle& loss, const Handles& inputs,
                       const Handles& no_grad, const VariableHandle* loss_grad) {
  const auto name_of = [&](const VariableHandle* handle) {
    return handle == nullptr ? "" : self.variables()[handle->index_in(self)].name;
  };
  Names wanted;
  for (const VariableHandle* input : inputs) wanted.push_back(name_of(input));
  NameSet stopped;
  for (const VariableHandle* variable : no_grad) stopped.insert(name_of(variable));
  return gradients(self, name_of(&loss), wanted, stopped, name_of(loss_grad));
}

Names names_of_kind(const Program& self, std::string_view kind) {
  Names names;
  for (const VarInfo& info : self.variables()) {
    if (kind_name(info.kind) == kind) names.push_back(info.name);
  }
  return names;
}

// They take variables and give names. Closing gives those of the final memories and step outputs.
void bind_loops(nb::class_<Program>& type) {
  using Handle = const VariableHandle&;
  static constexpr auto kName = [](const Program& self, Handle handle) {
    return self.variables()[handle.index_in(self)].name;
  };
  static constexpr auto kOutputs = [](const LoopOp& loop) {
    return std::pair(loop.finals(), loop.stacked());
  };
  type.def("_open_loop", &Program::open_loop)
      .def("_cancel_loop", &Program::cancel_loop)
      .def("_add_step_input",
           [](Program& self, Handle x) { return self.add_step_input(kName(self, x)).name; })
      .def("_add_memory",
           [](Program& self, Handle x) { return self.add_memory(kName(self, x)).name; })
      .def("_update_memory",
           [](Program& self, Handle memory, Handle x) {
             self.update_memory(kName(self, memory), kName(self, x));
           })
      .def("_add_step_output",
           [](Program& self, Handle x) { self.add_step_output(kName(self, x)); })
      .def("_before_loop",
           [](Program& self, const nb::callable& change) {
             nb::object result;
             self.before_loop([&] { result = change(); });
             return result;
           })
      .def("_close_static_rnn",
           [](Program& self, bool reverse) { return kOutputs(self.close_static_rnn(reverse)); })
      .def("_close_while", [](Program& self, Handle first, Handle next) {
        return kOutputs(self.close_while(kName(self, first), kName(self, next)));
      });
}

void bind_variable(nb::module_& module) {
  nb::class_<VariableHandle>(module, "Variable")
      .def(
          "__init__",
          [](VariableHandle* self, const Program& program, const std::string& name) {
            new (self) VariableHandle{nb::find(program), name, program.variable(name).origin};
          },
          "program"_a, "name"_a)
      .def_ro("_program", &VariableHandle::program)
      .def_ro("name", &VariableHandle::name)
      .def_prop_ro(
          "shape",
          [](const VariableHandle& self) {
            Shape shape;
            for (const Index dim : self.info().shape) {
              shape.push_back(dim == OPSMITH_UNKNOWN ? std::nullopt : std::optional(dim));
            }
            return nb::tuple(nb::cast(shape));
          },
          "Its dims, with None for those that depend on the feeds.")
      .def_prop_ro("dtype",
                   [](const VariableHandle& self) { return numpy_dtype(self.info().dtype); })
      .def_prop_ro(
          "lod_level", [](const VariableHandle& self) { return self.info().lod.size(); },
          "How many levels of sequences its rows are grouped into.")
      .def_prop_ro("_lod", [](const VariableHandle& self) { return self.info().lod; })
      .def_prop_rw(
          "stop_gradient", [](const VariableHandle& self) { return self.info().stop_gradient; },
          [](const VariableHandle& self, bool stop) {
            nb::cast<Program&>(self.program).set_stop_gradient(self.name, stop);
          },
          "Whether the gradients taken from now on treat it as a constant.")
      .def("__repr__", [](const VariableHandle& self) {
        return cat("<Variable ", self.name, ": ", self.info().type_text(), ">");
      });
}

}  // namespace

int VariableHandle::index_in(const Program& other) const {
  const auto found = other.find(name);
  enforce(found && other.variables()[*found].origin == origin, "the variable '", name,
          "' belongs to another program");
  return *found;
}

const VarInfo& VariableHandle::info() const {
  const auto& own = nb::cast<const Program&>(program);
  return own.variables()[index_in(own)];
}

const VariableHandle* as_variable(nb::handle object) {
  const bool is_variable = nb::isinstance<VariableHandle>(object) && nb::inst_ready(object);
  return is_variable ? nb::inst_ptr<VariableHandle>(object) : nullptr;
}

void bind_program(nb::module_& module) {
  nb::class_<Program> type(module, "Program");
  type.def(
          "__init__",
          [](Program* self, std::optional<Index> seed) { new (self) Program(seed_or_next(seed)); },
          "seed"_a = nb::none())
      .def("_become_clone", [](Program& self, const Program& source,
                               bool for_inference) { self = source.clone(for_inference); })
      .def("_become_parsed",
           [](Program& self, const nb::bytes& data) {
             self = parse_program({data.c_str(), data.size()});
           })
      .def("_serialize",
           [](const Program& self) {
             const std::string data = serialize(self);
             return nb::bytes(data.data(), data.size());
           })
      .def("_names", names_of_kind)
      .def("_unique_name", &Program::unique_name)
      .def("_add_data", add_data)
      .def("_add_constant",
           [](Program& self, nb::handle value) {
             return self.add_constant(to_tensor(value).view()).name;
           })
      .def("_add_persistent", add_persistent, "name"_a, "shape"_a, "dtype"_a, "is_parameter"_a,
           "shared"_a, "stop_gradient"_a, "op"_a.none(), "first_value"_a)
      .def("_append", append_layer)
      .def("_open_block", &Program::open_block)
      .def("_close_block", &Program::close_block)
      .def("_atomically",
           [](Program& self, const nb::callable& change) {
             nb::object result;
             self.atomically([&] { result = change(); });
             return result;
           })
      .def("_gradients", append_gradients, "loss"_a, "inputs"_a, "no_grad"_a, "loss_grad"_a.none())
      .def("__str__", &Program::debug_string);
  bind_loops(type);
  bind_variable(module);
}

}  // namespace opsmith::python
