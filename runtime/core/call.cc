// The first half of the call path: attrs, dtypes and shapes. No data is touched here.
#include "core/call.h"

#include <bit>

#include "core/fault.h"
#include "core/layout.h"

namespace opsmith {
namespace {

// The kind of an attr that has been given no value.
constexpr int kUnset = -1;

std::string type_of(const OpsmithTensorInfo& info) {
  return info.accumulator ? cat("acc(", info.type, ")") : info.type;
}

}  // namespace

std::string argument_name(const OpsmithTensorInfo& info, std::size_t item) {
  return info.duplicable ? cat(info.name, "[", item, "]") : info.name;
}

Call::Call(const Op& op, Arena& arena) : op_(&op), arena_(&arena) {
  const auto slots = arena.allocate<OpsmithSlot>(op.inputs().size() + op.outputs().size());
  for (OpsmithSlot& slot : slots) slot = {};
  const auto attrs = arena.allocate<OpsmithValue>(op.attrs().size());
  for (std::size_t i = 0; i < attrs.size(); ++i) {
    attrs[i].kind = kUnset;
    if (const OpsmithValue* value = op.default_value(i)) attrs[i] = *value;
  }
  args_ = {slots.data(), slots.data() + op.inputs().size(), attrs.data(), nullptr,
           op.inputs().data()};
}

void Call::set_attrs(const AttributeMap& attrs) {
  for (const auto& [name, value] : attrs) set_attr(op_->attr_index(name), value.raw(*arena_));
}

void Call::check_attrs() {
  for (std::size_t i = 0; i < op_->attrs().size(); ++i) {
    const OpsmithAttrInfo& attr = op_->attrs()[i];
    if (args_.attrs[i].kind == kUnset)
      op_->refuse(attr.where, "the attr ", attr.name, " is missing");
  }
  if (op_->entry().check_attrs == nullptr) return;
  FaultLog faults;
  if (op_->entry().check_attrs(&args_, arena_, &faults) != 0) {
    faults.raise(*op_, args_);
  }
}

void Call::infer() {
  check_attrs();
  bind_types();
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

// `from` holds the input that bound each type variable, or -1.
void Call::bind_input_type(std::size_t slot, std::size_t item,
                           std::array<int, OPSMITH_MAX_TYPES>& from) {
  const OpsmithTensorInfo& info = op_->inputs()[slot];
  const TensorType& type = op_->input_type(slot);
  const DType dtype = dtype_of(input(slot)[item]);
  if (type.variable >= 0 && from[type.variable] < 0 && op_->types()[type.variable].attr < 0) {
    const TypeVariable& variable = op_->types()[type.variable];
    if (!variable.allows(dtype)) {
      op_->refuse(info.where, argument_name(info, item), " has dtype ", dtype, ", but ",
                  variable.name, " must be one of ", variable.allowed_names());
    }
    from[type.variable] = static_cast<int>(slot);
    dtypes_ |= static_cast<std::uint64_t>(dtype) << (8 * type.variable);
  }
  if (dtype == dtype_for(type, info)) return;
  std::string rule = cat("needs ", dtype_for(type, info));
  if (type.variable >= 0) rule = cat(type_of(info), " is ", dtype_for(type, info));
  if (type.variable >= 0 && from[type.variable] >= 0) {
    rule += cat(" (from ", argument_name(op_->inputs()[from[type.variable]], 0), ")");
  }
  op_->refuse(info.where, argument_name(info, item), " has dtype ", dtype, ", but ", rule);
}

void Call::bind_types() {
  const auto& types = op_->types();
  dtypes_ = 0;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i].attr < 0) continue;
    const auto dtype = static_cast<DType>(args_.attrs[types[i].attr].integer);
    if (!types[i].allows(dtype)) {
      op_->refuse(types[i].where, types[i].name, " is ", dtype, ", but must be one of ",
                  types[i].allowed_names());
    }
    dtypes_ |= static_cast<std::uint64_t>(dtype) << (8 * i);
  }

  std::array<int, OPSMITH_MAX_TYPES> from;
  from.fill(-1);
  bool accumulators = false;
  // An acc(T) input cannot tell what T is, so those wait for a second round.
  for (int round = 0; round == 0 || (round == 1 && accumulators); ++round) {
    for (std::size_t slot = 0; slot < op_->inputs().size(); ++slot) {
      const OpsmithTensorInfo& info = op_->inputs()[slot];
      accumulators = accumulators || info.accumulator;
      if (info.accumulator != (round == 1)) continue;
      const auto tensors = input(slot);
      if (tensors.size() != 1 && !info.duplicable && !(tensors.empty() && info.dispensable)) {
        op_->refuse(info.where, "the input ", info.name,
                    tensors.empty() ? " is missing" : " takes one tensor, not a list");
      }
      for (std::size_t item = 0; item < tensors.size(); ++item) {
        if (tensors[item].rank > OPSMITH_MAX_RANK) {
          op_->refuse(info.where, argument_name(info, item), " has rank ", tensors[item].rank,
                      ", but the limit is ", OPSMITH_MAX_RANK);
        }
        bind_input_type(slot, item, from);
      }
    }
  }

  // A variable that only absent inputs use is float32 if it may be, or else its first dtype.
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (from[i] >= 0 || types[i].attr >= 0) continue;
    const auto dtype = types[i].allows(DType::kFloat32) ? static_cast<int>(DType::kFloat32)
                                                        : std::countr_zero(types[i].dtypes);
    dtypes_ |= static_cast<std::uint64_t>(dtype) << (8 * i);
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

const OpsmithKernel& Call::kernel(Place place) const {
  const std::span kernels(op_->entry().kernels, op_->entry().kernel_count);
  for (const OpsmithKernel& kernel : kernels) {
    if (kernel.dtypes == dtypes_ && kernel.device == place.device) return kernel;
  }
  const auto describe = [&](int device, std::uint64_t dtypes) {
    std::vector<std::string> parts{Place{static_cast<OpsmithDevice>(device)}.name()};
    for (const TypeVariable& type : op_->types()) {
      parts.push_back(cat(type.name, " = ", static_cast<DType>(dtypes & 0xffU)));
      dtypes >>= 8U;
    }
    return "(" + join(parts) + ")";
  };
  std::vector<std::string> existing;
  for (const OpsmithKernel& kernel : kernels)
    existing.push_back(describe(kernel.device, kernel.dtypes));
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
