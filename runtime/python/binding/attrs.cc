#include "python/binding/attrs.h"

#include <nanobind/stl/string.h>

#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

std::optional<OpsmithValue> integer(nb::handle object, const OpsmithAttrInfo& attr) {
  int overflow = 0;
  const Index value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return pack(value);
  const double real = PyLong_AsDouble(object.ptr());
  const bool fits = PyErr_Occurred() == nullptr && attr.type == kOpsmithAttrFloat;
  PyErr_Clear();
  return fits ? std::optional(pack(real)) : std::nullopt;
}

std::optional<OpsmithValue> convert(nb::handle object, const OpsmithAttrInfo& attr, Arena& arena,
                                    bool in_list) {
  PyObject* raw = object.ptr();
  if (PyFloat_Check(raw)) return pack(PyFloat_AS_DOUBLE(raw));
  if (PyBool_Check(raw)) return pack(raw == Py_True);
  if (PyLong_Check(raw)) return integer(object, attr);
  if (raw == Py_None) return OpsmithValue{};
  if (PyUnicode_Check(raw)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(raw, &size);
    if (text == nullptr) throw nb::python_error();
    return Text(arena.copy(text, size), size).raw();
  }
  if ((PyTuple_Check(raw) || PyList_Check(raw) || PyRange_Check(raw)) && !in_list) {
    const nb::tuple items(object);
    const auto values = arena.allocate<OpsmithValue>(items.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto value = convert(items[i], attr, arena, /*in_list=*/true);
      if (!value) return std::nullopt;
      values[i] = *value;
    }
    return pack(Span<OpsmithValue>(values));
  }
  if (is_dtype(object)) return convert(nb::cast(dtype_text(object)), attr, arena, in_list);
  // NumPy's scalars and arrays.
  if (nb::hasattr(object, "tolist") && nb::hasattr(object, "dtype")) {
    const nb::object plain = object.attr("tolist")();
    if (!plain.type().is(object.type())) return convert(plain, attr, arena, in_list);
  }
  return std::nullopt;
}

}  // namespace

OpsmithValue attr_value(const Op& op, std::size_t index, nb::handle object, Arena& arena) {
  const OpsmithAttrInfo& attr = op.attrs()[index];
  if (const auto value = convert(object, attr, arena, /*in_list=*/false)) return *value;
  op.refuse(attr.where, attr.name, " is ", std::string_view(nb::repr(object).c_str()).substr(0, 80),
            ", but needs the type ", type_text(attr));
}

AttributeMap to_attrs(const Op& op, const nb::dict& attrs) {
  Arena arena;
  AttributeMap result;
  for (const auto [key, value] : attrs) {
    const auto name = nb::cast<std::string>(key);
    result.emplace(name, Attribute(attr_value(op, op.attr_index(name), value, arena)));
  }
  return result;
}

nb::object from_attr(const Attribute& attr) {
  return std::visit(
      []<typename T>(const T& value) -> nb::object {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nb::none();
        } else if constexpr (std::is_same_v<T, Attribute::List>) {
          nb::list items;
          for (const Attribute& item : value) items.append(from_attr(item));
          return nb::tuple(items);
        } else {
          return nb::cast(value);
        }
      },
      attr.value());
}

}  // namespace opsmith::python
