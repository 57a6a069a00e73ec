#include "core/attribute.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <sstream>

#include "core/call.h"
#include "core/op.h"

namespace opsmith {
namespace {

bool is_list(const OpsmithValue& value) { return value.kind >= kOpsmithIntegers; }

std::string_view text_of(const OpsmithValue& value) {
  return {static_cast<const char*>(value.data), static_cast<std::size_t>(value.count)};
}

OpsmithValue item_of(const OpsmithValue& list, Index i) {
  if (list.kind == kOpsmithIntegers) return pack(static_cast<const Index*>(list.data)[i]);
  if (list.kind == kOpsmithReals) return pack(static_cast<const double*>(list.data)[i]);
  return static_cast<const OpsmithValue*>(list.data)[i];
}

// The names that an enum or dtype attr may take, in the order of their indices.
std::vector<std::string> choices_of(const OpsmithAttrInfo& attr) {
  if (attr.type == kOpsmithAttrDType) return {std::begin(kDTypeNames), std::end(kDTypeNames)};
  std::istringstream words(attr.choices);
  return {std::istream_iterator<std::string>(words), {}};
}

std::optional<OpsmithValue> to_choice(const OpsmithAttrInfo& attr, const OpsmithValue& given) {
  if (given.kind != kOpsmithText) return std::nullopt;
  if (attr.type == kOpsmithAttrDType) {
    const auto dtype = parse_dtype(text_of(given));
    return dtype ? std::optional(pack(*dtype)) : std::nullopt;
  }
  std::string_view rest = attr.choices;
  for (Index index = 0; !rest.empty(); ++index) {
    const std::size_t end = std::min(rest.find(' '), rest.size());
    if (rest.substr(0, end) == text_of(given)) return pack(index);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return std::nullopt;
}

std::optional<OpsmithValue> to_item(const OpsmithAttrInfo& attr, const OpsmithValue& given) {
  const auto only_if = [&](bool fits) { return fits ? std::optional(given) : std::nullopt; };
  const bool integer = given.kind == kOpsmithInteger;
  switch (attr.type) {
    case kOpsmithAttrFloat:
      return integer ? pack(static_cast<double>(given.integer))
                     : only_if(given.kind == kOpsmithReal);
    case kOpsmithAttrScalar:
      if (given.kind == kOpsmithBoolean) return pack(given.integer);
      return only_if(integer || given.kind == kOpsmithReal);
    case kOpsmithAttrBool:
      // A list of bools is held as integers.
      return only_if(given.kind == kOpsmithBoolean ||
                     (attr.list && integer && (given.integer | 1) == 1));
    case kOpsmithAttrStr:
      return only_if(given.kind == kOpsmithText);
    case kOpsmithAttrDType:
    case kOpsmithAttrEnum:
      return to_choice(attr, given);
    default:
      return only_if(integer && given.integer != OPSMITH_UNKNOWN);
  }
}

template <typename T>
std::optional<OpsmithValue> to_list(const OpsmithAttrInfo& attr, const OpsmithValue& given,
                                    Arena& arena) {
  const Index count = is_list(given) ? given.count : std::max(attr.length, 1);
  if (attr.length != 0 && count != attr.length) return std::nullopt;
  const std::span<T> items = arena.allocate<T>(count);
  for (Index i = 0; i < count; ++i) {
    const auto item = to_item(attr, is_list(given) ? item_of(given, i) : given);
    if (!item) return std::nullopt;
    items[i] = Codec<T>::unpack(*item);
  }
  return pack(Span<T>(items));
}

// The inverse of `to_kernel_form`.
Attribute to_caller_form(const OpsmithAttrInfo& attr, const OpsmithValue& value) {
  if (is_list(value)) {
    Attribute::List items;
    for (Index i = 0; i < value.count; ++i)
      items.push_back(to_caller_form(attr, item_of(value, i)));
    return items;
  }
  if (value.kind == kOpsmithNone) return {};
  if (attr.type == kOpsmithAttrBool) return value.integer != 0;
  if (attr.type == kOpsmithAttrEnum || attr.type == kOpsmithAttrDType) {
    return choices_of(attr)[value.integer];
  }
  return Attribute(value);
}

}  // namespace

Attribute::Attribute(const OpsmithValue& raw) {
  if (raw.kind == kOpsmithBoolean) value_ = raw.integer != 0;
  if (raw.kind == kOpsmithInteger) value_ = raw.integer;
  if (raw.kind == kOpsmithReal) value_ = raw.real;
  if (raw.kind == kOpsmithText) value_ = std::string(text_of(raw));
  if (is_list(raw)) {
    auto& items = value_.emplace<List>();
    for (Index i = 0; i < raw.count; ++i) items.emplace_back(item_of(raw, i));
  }
}

OpsmithValue Attribute::raw(Arena& arena) const {
  return std::visit(
      [&]<typename T>(const T& value) -> OpsmithValue {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return {};
        } else if constexpr (std::is_same_v<T, std::string>) {
          return Text(arena.copy(value.data(), value.size()), std::ssize(value)).raw();
        } else if constexpr (std::is_same_v<T, List>) {
          const auto items = arena.allocate<OpsmithValue>(value.size());
          for (std::size_t i = 0; i < value.size(); ++i) items[i] = value[i].raw(arena);
          return pack(Span<OpsmithValue>(items));
        } else {
          return pack(value);
        }
      },
      value_);
}

std::string Attribute::debug_string() const {
  Arena arena;
  return show(raw(arena));
}

OpsmithValue to_kernel_form(const Op& op, const OpsmithAttrInfo& attr, const OpsmithValue& given,
                            Arena& arena) {
  if (given.kind == kOpsmithNone && attr.optional) return given;
  const bool boxed = attr.type == kOpsmithAttrScalar || attr.type == kOpsmithAttrStr;
  const auto value = !attr.list                       ? to_item(attr, given)
                     : boxed                          ? to_list<Scalar>(attr, given, arena)
                     : attr.type == kOpsmithAttrFloat ? to_list<double>(attr, given, arena)
                                                      : to_list<Index>(attr, given, arena);
  if (value) return *value;
  const bool named = attr.type == kOpsmithAttrEnum || attr.type == kOpsmithAttrDType;
  const bool lowest = given.kind == kOpsmithInteger && given.integer == OPSMITH_UNKNOWN;
  op.refuse(attr.where, attr.name, " is ", lowest ? "-2**63" : show(given), ", but needs the type ",
            type_text(attr),
            named && given.kind == kOpsmithText ? suggest(text_of(given), choices_of(attr)) : "");
}

AttributeMap check_attrs(const Op& op, const AttributeMap& given) {
  Arena arena;
  Call call(op, arena);
  call.set_attrs(given);
  call.check_attrs();
  AttributeMap complete;
  for (std::size_t i = 0; i < op.attrs().size(); ++i) {
    complete.emplace(op.attrs()[i].name, to_caller_form(op.attrs()[i], call.args().attrs[i]));
  }
  return complete;
}

std::string type_text(const OpsmithAttrInfo& attr) {
  constexpr std::array kNames = {"int",   "float", "scalar", "bool", "str",
                                 "dtype", "block", "enum",   "axis"};
  std::string text = kNames.at(attr.type);
  if (attr.type == kOpsmithAttrEnum) text += "[" + join(choices_of(attr)) + "]";
  if (attr.list) text = attr.length != 0 ? cat(text, "[", attr.length, "]") : "list[" + text + "]";
  return attr.optional ? text + " | None" : text;
}

}  // namespace opsmith
