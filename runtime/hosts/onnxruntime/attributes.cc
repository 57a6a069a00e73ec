#include "hosts/onnxruntime/attributes.h"

#include <limits>
#include <nlohmann/json.hpp>

namespace opsmith::ort {
namespace {

template <typename T>
std::vector<T> read_items(const Api& api, const OrtOpAttr* attribute, OrtOpAttrType type) {
  T none{};
  std::size_t bytes = 0;
  api.succeeded(api->ReadOpAttr(attribute, type, &none, 0, &bytes));
  std::vector<T> items(bytes / sizeof(T));
  if (bytes != 0) api.check(api->ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

template <typename T, typename Getter>
std::optional<std::vector<T>> get_items(const Api& api, Getter get, const OrtKernelInfo* info,
                                        const char* name) {
  std::size_t count = 0;
  if (!api.succeeded(get(info, name, nullptr, &count))) return std::nullopt;
  std::vector<T> items(count);
  if (count != 0) api.check(get(info, name, items.data(), &count));
  return items;
}

bool holds_text(const OpsmithAttrInfo& attr) {
  return attr.type == kOpsmithAttrStr || attr.type == kOpsmithAttrEnum ||
         attr.type == kOpsmithAttrDType;
}

// JSON has no such numbers, so they are strings.
Attribute number_or_text(const std::string& text) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (text == "inf") return kInfinity;
  if (text == "-inf") return -kInfinity;
  if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
  return text;
}

std::optional<Attribute> from_json(const OpsmithAttrInfo& attr, const nlohmann::json& json) {
  if (json.is_null()) return Attribute();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<Index>() < 0) return std::nullopt;
  if (json.is_number()) return json.get<Index>();
  if (json.is_string()) {
    const auto text = json.get<std::string>();
    return holds_text(attr) ? text : number_or_text(text);
  }
  if (!json.is_array()) return std::nullopt;
  Attribute::List items;
  for (const nlohmann::json& each : json) {
    const auto item = each.is_array() ? std::nullopt : from_json(attr, each);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return Attribute(items);
}

}  // namespace

AttributeReader attributes_of(const Op& op, const Api& api, const OrtShapeInferContext* context) {
  return [&op, api, context](const char* name) -> std::optional<Attribute> {
    const OrtOpAttr* attribute = nullptr;
    if (!api.succeeded(api->ShapeInferContext_GetAttribute(context, name, &attribute))) {
      return std::nullopt;
    }
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    api.succeeded(api->OpAttr_GetType(attribute, &type));
    switch (type) {
      case ORT_OP_ATTR_INT:
        return read_items<Index>(api, attribute, type).at(0);
      case ORT_OP_ATTR_INTS:
        return read_items<Index>(api, attribute, type);
      case ORT_OP_ATTR_FLOAT:
        return read_items<float>(api, attribute, type).at(0);
      case ORT_OP_ATTR_FLOATS:
        return read_items<float>(api, attribute, type);
      case ORT_OP_ATTR_STRING: {
        const auto text = read_items<char>(api, attribute, type);
        return std::string(text.begin(), text.end());
      }
      default:
        op.refuse(op.entry().where, "the attribute ", name, " must be of the ONNX type INT, INTS, ",
                  "FLOAT, FLOATS or STRING; write any other value as a STRING of JSON");
    }
  };
}

AttributeReader attributes_of(const Api& api, const OrtKernelInfo* info) {
  return [api, info](const char* name) -> std::optional<Attribute> {
    Index integer = 0;
    if (api.succeeded(api->KernelInfoGetAttribute_int64(info, name, &integer))) return integer;
    float real = 0;
    if (api.succeeded(api->KernelInfoGetAttribute_float(info, name, &real))) return real;
    const auto text = api.text([&](char* data, std::size_t* size) {
      return api->KernelInfoGetAttribute_string(info, name, data, size);
    });
    if (text) return *text;
    // Each of these two takes a list of the other type for an empty one.
    const auto reals = get_items<float>(api, api->KernelInfoGetAttributeArray_float, info, name);
    const auto integers = get_items<Index>(api, api->KernelInfoGetAttributeArray_int64, info, name);
    if (reals && (!reals->empty() || !integers)) return *reals;
    if (integers) return *integers;
    return std::nullopt;
  };
}

Attribute decode(const Op& op, const OpsmithAttrInfo& attr, const Attribute& held) {
  if (holds_text(attr) && !attr.list) return attr.optional && held == 0 ? Attribute() : held;
  if (attr.type == kOpsmithAttrBool && (held == 0 || held == 1)) return held == 1;
  const auto* text = std::get_if<std::string>(&held.value());
  if (text == nullptr) return held;
  const auto value = from_json(attr, nlohmann::json::parse(*text, nullptr, false));
  if (!value) {
    op.refuse(attr.where, attr.name, " is the string ", held.debug_string(),
              ", which is not JSON for the type ", type_text(attr));
  }
  return *value;
}

}  // namespace opsmith::ort
