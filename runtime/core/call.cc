// The first half of the call path: attrs, dtypes and shapes. No data is touched here.
#include "core/call.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/fault.h"
#include "core/layout.h"

namespace opsmith {
namespace {

std::string type_of(const OpsmithTensorInfo& info) {
  return info.accumulator ? cat("acc(", info.type, ")") : info.type;
}

}  // namespace

std::string argument_name(const OpsmithTensorInfo& info, std::size_t item) {
  return info.duplicable ? cat(info.name, "[", item, "]") : info.name;
}

void Call::set_attrs(const AttributeMap& attrs) {
  for (const auto& [name, value] : attrs) set_attr(op_->attr_index(name), value.raw(*arena_));
}

Place Call::parse_place(std::string_view name) const {
  try {
    return Place::parse(name);
  } catch (const CheckError& error) {
    op_->refuse(op_->entry().where, error.what());
  }
}

void Call::check_attrs() {
  for (std::size_t i = 0; i < op_->attrs().size(); ++i) {
    const OpsmithAttrInfo& attr = op_->attrs()[i];
    if (args_.attrs[i].kind == Op::kUnset)
      op_->refuse(attr.where, "the attr ", attr.name, " is missing");
  }
  if (op_->entry().check_attrs == nullptr) return;
  FaultLog faults;
  if (op_->entry().check_attrs(&args_, arena_, &faults) != 0) {
    faults.raise(*op_, args_);
  }
}

// Flattened, since the calls between its steps would be much of the time of a small op.
[[gnu::flatten]] void Call::infer() {
  check_attrs();
  bind_types();
  args_.dynamic_dims = nullptr;
  FaultLog faults;
  if (op_->entry().infer(&args_, arena_, &faults) != 0) {
    faults.raise(*op_, args_);
  }
  finish_outputs();
}

DType Call::dtype_for(const TensorType& type, const OpsmithTensorInfo& info) const {
  const DType dtype =
      type.variable < 0 ? type.fixed : static_cast<DType>(dtypes_ >> (8 * type.variable) & 0xffU);
  return info.accumulator ? accumulator(dtype) : dtype;
}

// The attr decides, or else the first input that is given. With neither, float32 if it may be.
DType Call::choose_dtype(const TypeVariable& variable) const {
  if (variable.attr >= 0) return static_cast<DType>(args_.attrs[variable.attr].integer);
  for (const int slot : variable.inputs) {
    if (args_.inputs[slot].count != 0) return dtype_of(args_.inputs[slot].items[0]);
  }
  return variable.allows(DType::kFloat32) ? DType::kFloat32
                                          : static_cast<DType>(std::countr_zero(variable.dtypes));
}

std::size_t Call::source_of(const TypeVariable& variable) const {
  return *std::ranges::find_if(variable.inputs, [&](int slot) { return !input(slot).empty(); });
}

void Call::refuse_dtype(const TypeVariable& variable, DType dtype) const {
  if (variable.attr >= 0) {
    op_->refuse(variable.where, variable.name, " is ", dtype, ", but must be one of ",
                variable.allowed_names());
  }
  const OpsmithTensorInfo& info = op_->inputs()[source_of(variable)];
  op_->refuse(info.where, argument_name(info, 0), " has dtype ", dtype, ", but ", variable.name,
              " must be one of ", variable.allowed_names());
}

void Call::refuse_input(std::size_t slot, const OpsmithTensor* tensor) const {
  const OpsmithTensorInfo& info = op_->inputs()[slot];
  if (tensor == nullptr) {
    op_->refuse(info.where, "the input ", info.name,
                input(slot).empty() ? " is missing" : " takes one tensor, not a list");
  }
  const std::string name = argument_name(info, tensor - input(slot).data());
  if (tensor->rank > OPSMITH_MAX_RANK) {
    op_->refuse(info.where, name, " has rank ", tensor->rank, ", but the limit is ",
                OPSMITH_MAX_RANK);
  }
  const TensorType& type = op_->input_type(slot);
  std::string rule =
      cat(type.variable < 0 ? "needs " : type_of(info) + " is ", dtype_for(type, info));
  if (type.variable >= 0 && op_->types()[type.variable].attr < 0) {
    const TypeVariable& variable = op_->types()[type.variable];
    if (std::ranges::any_of(variable.inputs, [&](int other) { return !input(other).empty(); })) {
      rule += cat(" (from ", argument_name(op_->inputs()[source_of(variable)], 0), ")");
    }
  }
  op_->refuse(info.where, name, " has dtype ", dtype_of(*tensor), ", but ", rule);
}

void Call::bind_types() {
  dtypes_ = 0;
  int shift = 0;
  for (const TypeVariable& variable : op_->types()) {
    const DType dtype = choose_dtype(variable);
    if (!variable.allows(dtype)) refuse_dtype(variable, dtype);
    dtypes_ |= static_cast<std::uint64_t>(dtype) << std::exchange(shift, shift + 8);
  }
  std::size_t slot = 0;
  for (const OpsmithTensorInfo& info : op_->inputs()) {
    const auto tensors = input(slot);
    if (tensors.size() != 1 && !info.duplicable && !(tensors.empty() && info.dispensable))
      refuse_input(slot, nullptr);
    const DType dtype = dtype_for(op_->input_type(slot), info);
    for (const OpsmithTensor& tensor : tensors) {
      if (dtype_of(tensor) != dtype || tensor.rank > OPSMITH_MAX_RANK) refuse_input(slot, &tensor);
    }
    ++slot;
  }
}

void Call::finish_outputs() {
  for (std::size_t slot = 0; slot < op_->outputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op_->outputs()[slot];
    const DType dtype = dtype_for(op_->output_type(slot), info);
    // Only floats have gradients, whatever the other dtypes of a type variable.
    if (info.on_request && !is_floating(dtype)) decline(slot);
    for (OpsmithTensor& tensor : output(slot)) {
      tensor.dtype = static_cast<int>(dtype);
      tensor.size = count_elements(shape_of(tensor));
      if (tensor.size == -1 || tensor.rank > OPSMITH_MAX_RANK) {
        op_->refuse(info.where, info.name, " would have shape ", shape_of(tensor),
                    tensor.size == -1 ? ", which has a negative dim or too many elements"
                                      : ", but the limit on rank is 16");
      }
    }
  }
}

void Call::forget_dynamic_dims() {
  for (OpsmithDynamicDim* use = args_.dynamic_dims; use != nullptr; use = use->next) {
    *use->dim = use->output->size = OPSMITH_UNKNOWN;
  }
}

const OpsmithKernel& Call::kernel(Place place) const {
  const auto kernels = op_->kernels(place.device);
  // From the end, where the floats are.
  for (std::size_t i = kernels.size(); i-- > 0;) {
    if (kernels[i].dtypes == dtypes_) return kernels[i];
  }
  refuse_kernel(place);
}

void Call::refuse_kernel(Place place) const {
  const auto describe = [&](int device, std::uint64_t dtypes) {
    std::vector<std::string> parts{device == kOpsmithCpu ? "cpu" : "cuda"};
    for (const TypeVariable& type : op_->types()) {
      parts.push_back(cat(type.name, " = ", static_cast<DType>(dtypes & 0xffU)));
      dtypes >>= 8U;
    }
    return "(" + join(parts) + ")";
  };
  std::vector<std::string> existing;
  for (const OpsmithDevice device : {kOpsmithCpu, kOpsmithCuda}) {
    for (const OpsmithKernel& kernel : op_->kernels(device)) {
      existing.push_back(describe(device, kernel.dtypes));
    }
  }
  op_->refuse(op_->entry().where, "there is no kernel for ", describe(place.device, dtypes_),
              existing.empty() ? "" : "; there are kernels for ", join(existing));
}

Call Call::gradient() const {
  if (op_->grad() == nullptr) {
    op_->refuse(op_->entry().where,
                "there is no gradient; give the spec a `formula`, a `grad` or a `grad_kernel`, or "
                "for a second derivative `grad_order: 2`");
  }
  Call grad(*op_->grad(), *arena_);
  std::copy_n(args_.attrs, op_->attrs().size(), grad.args_.attrs);
  for (std::size_t slot = 0; slot < op_->grad_inputs().size(); ++slot) {
    const auto [role, forward] = op_->grad_inputs()[slot];
    if (role == kOpsmithOutputGradient) continue;
    const auto tensors = role == kOpsmithForwardInput ? input(forward) : output(forward);
    std::ranges::copy(tensors, grad.add_input(slot, tensors.size()).begin());
  }
  return grad;
}

}  // namespace opsmith
