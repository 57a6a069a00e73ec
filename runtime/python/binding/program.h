// Programs, their variables and the executor in Python.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "program/program.h"

namespace opsmith::python {

// The native base of opsmith.Variable. It also stands for its namesake in a clone of its program.
struct VariableHandle {
  nanobind::object program;
  std::string name;
  std::uint64_t origin;

  // A CheckError if it is not a variable of `other`.
  int index_in(const Program& other) const;
  const VarInfo& info() const;
};

// Null if the object is not an opsmith.Variable.
const VariableHandle* as_variable(nanobind::handle object);

// Appends an op, given the arguments of its layer function. Each visible output is returned as a
// name, a list of names, or None.
nanobind::list append_layer(Program& program, const Op& op, const nanobind::dict& arguments);

void bind_program(nanobind::module_& module);
void bind_executor(nanobind::module_& module);
void bind_lod_tensor(nanobind::module_& module);
void bind_op_proto(nanobind::module_& module);

}  // namespace opsmith::python
