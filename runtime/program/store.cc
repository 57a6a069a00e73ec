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
  if (tensor.place() != context_.place()) {
    found.set(Tensor::copy_of(tensor.to(Place()).view(), context_));
  }
  found.get<Tensor>().use_on(context_);
  return found;
}

void Store::set(const VarInfo& info, const OpsmithTensor& value) {
  Variable& found = variable(info);
  info.check_fits(value, "the value");
  if (context_.is_cuda() && found.holds<Tensor>()) {
    // The memory stays where it is, since a CUDA graph may have its address.
    const auto& old = found.get<Tensor>();
    if (old.place() == context_.place() && old.dense() && !old.read_only() &&
        old.dtype() == info.dtype && old.shape() == shape_of(value)) {
      const Tensor dense = value.strides == nullptr ? Tensor() : Tensor::copy_of(value);
      old.use_on(context_);
      return context_.upload(old.view().data, dense.defined() ? dense.view().data : value.data,
                             bytes_of(value));
    }
  }
  const bool lasts = found.empty() && !context_.is_cuda();
  found.set(lasts ? lasting_copy(value) : Tensor::copy_of(value, context_));
}

}  // namespace opsmith
