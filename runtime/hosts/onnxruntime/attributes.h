// The attributes of an ONNX node, as the values of an op's attrs.
#pragma once

#include <functional>

#include "core/attribute.h"
#include "core/op.h"
#include "hosts/onnxruntime/api.h"

namespace opsmith::ort {

// Gives an attribute as ONNX holds it: an int, a float, a string, or a list of ints or floats.
using AttributeReader = std::function<std::optional<Attribute>(const char* name)>;

// ONNX Runtime shows a node to its shape function in one way, and to its kernel in another.
AttributeReader attributes_of(const Op& op, const Api& api, const OrtShapeInferContext* context);
AttributeReader attributes_of(const Api& api, const OrtKernelInfo* info);

// The value that a caller would pass. What ONNX cannot hold, such as a float of 64 bits, comes as
// a string of JSON; but a lone str, enum or dtype is the string itself, or 0 for None.
Attribute decode(const Op& op, const OpsmithAttrInfo& attr, const Attribute& held);

}  // namespace opsmith::ort
