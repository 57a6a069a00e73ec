// Turns the arguments of a layer function into an operator.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/binding/attrs.h"
#include "python/binding/errors.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"
#include "python/binding/program.h"

namespace opsmith::python {
namespace {

// Arrays and numbers go the way that they do for an array function, and then become constants.
class LayerCall {
 public:
  LayerCall(Program& program, const Op& op)
      : program_(program), op_(op), call_(op, arena_), inputs_(call_, arena_) {}

  const OperatorBase& append(const nb::dict& arguments) {
    for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
      const OpsmithTensorInfo& info = op_.inputs()[slot];
      if (!arguments.contains(info.name) && !info.dispensable && !info.random &&
          info.offsets_of == nullptr) {
        missing("input", info.name);
      }
      const nb::object given = arguments.get(info.name, nb::none());
      if (!given.is_none()) add_input(slot, given);
    }
    const AttributeMap attrs = read_attrs(arguments);
    call_.set_attrs(attrs);
    inputs_.finish();
    for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
      for (std::size_t item = 0; item < call_.input(slot).size(); ++item) {
        std::string& name = names_[op_.inputs()[slot].name][item];
        if (name.empty()) name = program_.add_constant(call_.input(slot)[item]).name;
      }
    }
    return program_.append(op_, std::move(names_), attrs);
  }

 private:
  [[noreturn]] void missing(const char* kind, const char* name) const {
    throw SignatureError(
        cat(op_.name(), ": the ", kind, " ", name, " is missing  [", op_.entry().where, "]"));
  }

  AttributeMap read_attrs(const nb::dict& arguments) const {
    nb::dict given;
    for (const OpsmithAttrInfo& attr : op_.attrs()) {
      if (arguments.contains(attr.name)) {
        given[attr.name] = arguments[attr.name];
      } else if (!attr.has_default) {
        missing("attr", attr.name);
      }
    }
    const bool takes_device = std::ranges::all_of(op_.inputs(), &OpsmithTensorInfo::random);
    if (takes_device && arguments.contains("device")) {
      call_.parse_place(nb::str(nb::object(arguments["device"])).c_str());
    }
    return to_attrs(op_, given);
  }

  void add_input(std::size_t slot, const nb::object& given) {
    const OpsmithTensorInfo& info = op_.inputs()[slot];
    if (info.duplicable && !PyList_Check(given.ptr()) && !PyTuple_Check(given.ptr())) {
      op_.refuse(info.where, info.name, " must be a list of variables");
    }
    const nb::tuple& items =
        held_.emplace_back(info.duplicable ? nb::tuple(given) : nb::make_tuple(given));
    const auto tensors = call_.add_input(slot, items.size());
    Names& names = names_[info.name];
    for (std::size_t item = 0; item < items.size(); ++item) {
      const VarInfo* variable = find_variable(info, items[item]);
      names.push_back(variable == nullptr ? "" : variable->name);
      if (variable == nullptr) {
        inputs_.add_one(slot, call_.input(slot)[item], items[item]);
      } else {
        tensors[item] = variable->view();
      }
    }
  }

  // Null for what is to become a constant.
  const VarInfo* find_variable(const OpsmithTensorInfo& info, nb::handle object) {
    if (const VariableHandle* handle = as_variable(object)) {
      return &program_.variables()[handle->index_in(program_)];
    }
    if (info.mutated)
      op_.refuse(info.where, info.name, " is updated in place, so it must be a Variable");
    if (!info.random || !nb::isinstance<nb::int_>(object)) return nullptr;
    Index seed = 0;
    if (!nb::try_cast(object, seed)) op_.refuse(info.where, info.name, " must fit in 64 bits");
    return &program_.add_random_state(seed);
  }

  Program& program_;
  const Op& op_;
  Arena arena_;
  Call call_;
  Inputs inputs_;
  Slots names_;  // Empty for a constant that is still to be added.
  std::vector<nb::tuple> held_;
};

}  // namespace

nb::list append_layer(Program& program, const Op& op, const nb::dict& arguments) {
  const OperatorBase* added = nullptr;
  program.atomically([&] { added = &LayerCall(program, op).append(arguments); });
  nb::list results;
  for (const OpsmithTensorInfo& info : op.outputs()) {
    if (info.intermediate || info.offsets_of != nullptr) continue;
    const Names& names = added->outputs(info.name);
    results.append(info.duplicable    ? nb::cast(names)
                   : any_named(names) ? nb::cast(names[0])
                                      : nb::none());
  }
  return results;
}

}  // namespace opsmith::python
