// What the Python side of a host adapter asks of an op: its table entry, and a call with no data.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/call.h"
#include "core/layout.h"
#include "python/binding/attrs.h"
#include "python/binding/hosts.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;

// A dtype and a shape, in which a dim that is not known is missing.
using Meta = std::pair<std::string, std::vector<std::optional<Index>>>;
using Slots = std::vector<std::vector<Meta>>;

nb::dict describe(const OpsmithTensorInfo& info) {
  nb::dict result;
  result["name"] = info.name;
  result["type"] = info.type;
  result["shape"] = info.shape == nullptr ? nb::none() : nb::cast(info.shape);
  result["where"] = info.where;
  result["accumulator"] = info.accumulator;
  result["dispensable"] = info.dispensable;
  result["duplicable"] = info.duplicable;
  result["mutated"] = info.mutated;
  result["random"] = info.random;
  result["intermediate"] = info.intermediate;
  result["no_gradient"] = info.no_gradient;
  result["on_request"] = info.on_request;
  result["unread_by"] = info.unread_by;
  result["dynamic"] = info.dynamic;
  return result;
}

nb::dict describe(const OpsmithAttrInfo& attr) {
  OpsmithAttrInfo item = attr;
  item.list = item.optional = false;
  nb::dict result;
  result["name"] = attr.name;
  result["kind"] = attr.type == kOpsmithAttrEnum ? "enum" : type_text(item);
  result["type"] = type_text(attr);
  result["where"] = attr.where;
  result["is_list"] = attr.list;
  result["length"] = attr.length;
  result["optional"] = attr.optional;
  result["has_default"] = attr.has_default;
  result["default"] = attr.has_default ? from_attr(Attribute(attr.default_value)) : nb::none();
  return result;
}

nb::tuple describe(const TypeVariable& variable) {
  nb::list dtypes;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (variable.allows(static_cast<DType>(i))) dtypes.append(kDTypeNames[i]);
  }
  return nb::make_tuple(variable.name, nb::tuple(dtypes));
}

nb::tuple describe(const GradSlot& slot) {
  return nb::make_tuple(static_cast<int>(slot.role), slot.forward);
}

template <typename Item>
nb::list describe(const std::vector<Item>& items) {
  nb::list result;
  for (const Item& item : items) result.append(describe(item));
  return result;
}

void add_inputs(Call& call, const Slots& inputs, Arena& arena) {
  const Op& op = call.op();
  enforce(inputs.size() == op.inputs().size(), op.name(), " has ", op.inputs().size(), " inputs");
  for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
    const OpsmithTensorInfo& info = op.inputs()[slot];
    const auto tensors = call.add_input(slot, inputs[slot].size());
    for (std::size_t item = 0; item < tensors.size(); ++item) {
      const auto& [name, dims] = inputs[slot][item];
      const std::optional<DType> dtype = parse_dtype(name);
      if (!dtype) {
        op.refuse(info.where, argument_name(info, item), " has dtype ", name,
                  ", which opsmith does not have");
      }
      const auto shape = arena.allocate<Index>(dims.size());
      for (std::size_t i = 0; i < dims.size(); ++i) shape[i] = dims[i].value_or(OPSMITH_UNKNOWN);
      tensors[item] = {.data = nullptr,
                       .shape = shape.data(),
                       .strides = nullptr,
                       .size = count_elements(shape),
                       .rank = static_cast<int>(shape.size()),
                       .dtype = static_cast<int>(*dtype)};
    }
  }
}

// In an int attr, or a list of them, `...` stands for a value that is not known.
void add_attr(Call& call, std::size_t index, nb::handle value, Arena& arena) {
  const OpsmithAttrInfo& attr = call.op().attrs()[index];
  const bool is_many = nb::isinstance<nb::tuple>(value);
  const nb::tuple items = is_many ? nb::borrow<nb::tuple>(value) : nb::make_tuple(value);
  const auto is_unknown = [&](std::size_t i) {
    return attr.type == kOpsmithAttrInt && items[i].is(nb::ellipsis());
  };
  nb::list known;
  for (std::size_t i = 0; i < items.size(); ++i) {
    known.append(is_unknown(i) ? nb::int_(1) : nb::object(items[i]));
  }
  call.set_attr(index, attr_value(call.op(), index, is_many ? known : nb::object(known[0]), arena));

  OpsmithValue& set = call.args().attrs[index];
  if (set.kind == kOpsmithInteger && is_unknown(0)) set.integer = OPSMITH_UNKNOWN;
  if (set.kind != kOpsmithIntegers) return;
  Index* values = arena.copy(static_cast<const Index*>(set.data), set.count);
  for (Index i = 0; i < set.count; ++i) {
    if (is_unknown(is_many ? i : 0)) values[i] = OPSMITH_UNKNOWN;
  }
  set.data = values;
}

Slots infer(const Op& op, const Slots& inputs, const nb::tuple& attrs) {
  Arena arena;
  Call call(op, arena);
  add_inputs(call, inputs, arena);
  enforce(attrs.size() == op.attrs().size(), op.name(), " has ", op.attrs().size(), " attrs");
  for (std::size_t i = 0; i < attrs.size(); ++i) add_attr(call, i, attrs[i], arena);
  call.infer();
  call.forget_dynamic_dims();
  Slots outputs(op.outputs().size());
  for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
    for (const OpsmithTensor& tensor : call.output(slot)) {
      auto& [dtype, dims] = outputs[slot].emplace_back();
      dtype = show(dtype_of(tensor));
      for (const Index dim : shape_of(tensor)) {
        dims.push_back(dim == OPSMITH_UNKNOWN ? std::nullopt : std::optional(dim));
      }
    }
  }
  return outputs;
}

}  // namespace

void bind_schema(nb::module_& module) {
  module.def("op_schema", [](const Op& op) {
    nb::dict result;
    result["library"] = op.entry().library;
    result["where"] = op.entry().where;
    result["version"] = op.entry().version;
    result["types"] = describe(op.types());
    result["inputs"] = describe(op.inputs());
    result["outputs"] = describe(op.outputs());
    result["attrs"] = describe(op.attrs());
    result["grad_inputs"] = describe(op.grad_inputs());
    result["grad_outputs"] = describe(op.grad_outputs());
    return result;
  });
  module.def("op_infer", infer);
  module.def("op_attrs", [](const Op& op, const nb::dict& given) {
    const AttributeMap attrs = check_attrs(op, to_attrs(op, given));
    nb::list values;
    for (const OpsmithAttrInfo& attr : op.attrs()) values.append(from_attr(attrs.at(attr.name)));
    return nb::tuple(values);
  });
}

}  // namespace opsmith::python
