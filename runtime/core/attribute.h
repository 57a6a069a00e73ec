// Attr values that own their memory, and the checker that fits them to an op's schema.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "core/arena.h"
#include "core/error.h"

namespace opsmith {

class Op;

// None, a bool, an integer, a float, text, or a list of these. Enums and dtypes are held by name.
class Attribute {
 public:
  using List = std::vector<Attribute>;
  using Value = std::variant<std::monostate, bool, Index, double, std::string, List>;

  Attribute() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Attribute(bool value) : value_(value) {}
  Attribute(int value) : value_(Index{value}) {}
  Attribute(Index value) : value_(value) {}
  Attribute(double value) : value_(value) {}
  Attribute(const char* text) : value_(std::string(text)) {}
  Attribute(std::string text) : value_(std::move(text)) {}
  Attribute(DType dtype) : value_(show(dtype)) {}
  template <typename T>
  Attribute(const std::vector<T>& items) : value_(List(items.begin(), items.end())) {}
  // NOLINTEND(google-explicit-constructor)
  explicit Attribute(const OpsmithValue& raw);

  const Value& value() const { return value_; }
  bool is_none() const { return value_.index() == 0; }

  // The value as bool, Index, double, std::string, or a std::vector of one of them.
  template <typename T>
  T as() const {
    if constexpr (requires { T().capacity(); } && !std::is_same_v<T, std::string>) {
      T items;
      for (const Attribute& item : held<List>("a list")) {
        items.push_back(item.as<typename T::value_type>());
      }
      return items;
    } else {
      return held<T>(std::is_same_v<T, bool>     ? "a bool"
                     : std::is_same_v<T, Index>  ? "an int"
                     : std::is_same_v<T, double> ? "a float"
                                                 : "a str");
    }
  }

  // A copy that lives in `arena`.
  OpsmithValue raw(Arena& arena) const;
  std::string debug_string() const;

  bool operator==(const Attribute&) const = default;

 private:
  template <typename T>
  const T& held(const char* wanted) const {
    const T* found = std::get_if<T>(&value_);
    if (found == nullptr) fail("the attr is ", debug_string(), ", not ", wanted);
    return *found;
  }

  Value value_;
};

class AttributeMap : public std::map<std::string, Attribute, std::less<>> {
 public:
  using map::map;

  template <typename T>
  T get(std::string_view name) const {
    const auto found = find(name);
    enforce(found != end(), "there is no attr named '", name, "'");
    return found->second.as<T>();
  }
};

// Checks a caller's value against the attr's type, and gives the form that kernels take: a lone
// value becomes a list, an int becomes a float, a name becomes an index. Lists go into `arena`.
OpsmithValue to_kernel_form(const Op& op, const OpsmithAttrInfo& attr, const OpsmithValue& given,
                            Arena& arena);

// All of the op's attrs, of their declared types, with defaults filled in and checks run. A
// missing, unknown or mistyped attr is a CheckError.
AttributeMap check_attrs(const Op& op, const AttributeMap& given);

// The attr's type as a spec writes it, such as "list[int] | None".
std::string type_text(const OpsmithAttrInfo& attr);

}  // namespace opsmith
