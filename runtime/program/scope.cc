#include "program/scope.h"

#include <cxxabi.h>

#include <cstdlib>

#include "core/error.h"

namespace opsmith {
namespace {

std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : type.name();
}

}  // namespace

void Variable::refuse(const std::type_info& wanted) const {
  fail("the variable '", name_, "' holds ", empty() ? "nothing" : type_name(value_.type()),
       ", not ", type_name(wanted));
}

Scope& Scope::new_scope() {
  Scope& child = *children_.emplace_back(std::make_unique<Scope>());
  child.parent_ = this;
  return child;
}

void Scope::drop(const Scope& child) {
  enforce(child.parent_ == this, "only its parent can drop a scope");
  std::erase_if(children_, [&](const auto& owned) { return owned.get() == &child; });
}

Variable& Scope::var(const std::string& name) {
  return variables_.try_emplace(name, name).first->second;
}

const Variable* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    const auto found = scope->variables_.find(name);
    if (found != scope->variables_.end()) return &found->second;
  }
  return nullptr;
}

const Variable& Scope::at(std::string_view name) const {
  if (const Variable* found = find(name)) return *found;
  std::vector<std::string> names;
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    for (const auto& [known, variable] : scope->variables_) names.push_back(known);
  }
  fail("the scope has no variable named '", name, "'", suggest(name, names));
}

}  // namespace opsmith
