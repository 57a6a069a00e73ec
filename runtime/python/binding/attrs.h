// Python values as attrs, and back.
#pragma once

#include <nanobind/nanobind.h>

#include "core/attribute.h"
#include "core/op.h"

namespace opsmith::python {

// As a caller gave it, for `Call::set_attr` to check. It may point into `object` and `arena`.
OpsmithValue attr_value(const Op& op, std::size_t index, nanobind::handle object, Arena& arena);

AttributeMap to_attrs(const Op& op, const nanobind::dict& attrs);

nanobind::object from_attr(const Attribute& attr);

}  // namespace opsmith::python
