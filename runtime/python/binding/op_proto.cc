// An OpProto as plain Python values, so that Python needs no protobuf package.
#include <nanobind/stl/string.h>

#include "program/desc.h"
#include "program/framework.pb.h"
#include "python/binding/attrs.h"
#include "python/binding/program.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;

template <typename Message>
nb::dict named(const Message& message) {
  nb::dict result;
  result["name"] = message.name();
  result["type"] = message.type();
  result["doc"] = message.doc();
  return result;
}

nb::object to_python(const std::string& text) { return nb::cast(text); }

nb::object to_python(const proto::OpProto::Var& var) {
  nb::dict result = named(var);
  result["duplicable"] = var.duplicable();
  result["dispensable"] = var.dispensable();
  result["intermediate"] = var.intermediate();
  result["mutated"] = var.mutated();
  result["random"] = var.random();
  result["offsets_of"] = var.offsets_of();
  return result;
}

nb::object to_python(const proto::OpProto::Attr& attr) {
  nb::dict result = named(attr);
  if (attr.has_default_value()) result["default"] = from_attr(from_desc(attr.default_value()));
  return result;
}

template <typename Item>
nb::list to_python(const google::protobuf::RepeatedPtrField<Item>& items) {
  nb::list result;
  for (const Item& item : items) result.append(to_python(item));
  return result;
}

}  // namespace

void bind_op_proto(nb::module_& module) {
  module.def("op_proto", [](const Op& op) {
    const proto::OpProto proto = to_proto(op);
    nb::dict result;
    result["doc"] = proto.doc();
    result["inputs"] = to_python(proto.inputs());
    result["outputs"] = to_python(proto.outputs());
    result["attrs"] = to_python(proto.attrs());
    result["checks"] = to_python(proto.checks());
    return result;
  });
}

}  // namespace opsmith::python
