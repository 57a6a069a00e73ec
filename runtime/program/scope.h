// Named values, in a tree of scopes.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

namespace opsmith {

// Holds one value of any type, or nothing yet.
class Variable {
 public:
  explicit Variable(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  bool empty() const { return !value_.has_value(); }

  template <typename T>
  bool holds() const {
    return std::any_cast<T>(&value_) != nullptr;
  }

  template <typename T>
  const T& get() const {
    if (!holds<T>()) refuse(typeid(T));
    return *std::any_cast<T>(&value_);
  }

  // The first value fixes the variable's type.
  template <typename T>
  void set(T value) {
    if (!empty() && !holds<T>()) refuse(typeid(T));
    value_ = std::move(value);
  }

 private:
  [[noreturn]] void refuse(const std::type_info& wanted) const;

  std::string name_;
  std::any value_;
};

// A variable keeps its address for as long as its scope lives.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const Scope* parent() const { return parent_; }

  // A child lives until it is dropped, or its parent is destroyed.
  Scope& new_scope();
  void drop(const Scope& child);

  // This scope's own variable, made if need be.
  Variable& var(const std::string& name);

  // The nearest variable of this name, here or above; or null.
  const Variable* find(std::string_view name) const;

  // The same, but an unknown name is a CheckError.
  const Variable& at(std::string_view name) const;

 private:
  const Scope* parent_ = nullptr;
  std::map<std::string, Variable, std::less<>> variables_;
  std::vector<std::unique_ptr<Scope>> children_;
};

}  // namespace opsmith
