#include "program/store.h"

namespace opsmith {

Variable& Store::variable(const VarInfo& info) {
  enforce(info.persistent(), "'", info.name, "' is a ", kind_name(info.kind),
          " variable, but the executor keeps only parameters and states; fetch it from a run");
  if (info.shared) return root_.var(info.name);
  Scope*& child = children_[info.origin];
  if (child == nullptr) child = &root_.new_scope();
  return child->var(info.name);
}

const Variable& Store::load(const VarInfo& info) {
  Variable& found = variable(info);
  if (found.empty()) found.set(info.first_value());
  const auto& tensor = found.get<Tensor>();
  enforce(tensor.defined() && tensor.dense() && !tensor.read_only(), "the executor's value for '",
          info.name, "' must be a dense, writable tensor");
  info.check_fits(tensor.view(), "the executor's value");
  return found;
}

void Store::set(const VarInfo& info, const OpsmithTensor& value) {
  Variable& found = variable(info);
  info.check_fits(value, "the value");
  found.set(Tensor::copy_of(value));
}

}  // namespace opsmith
