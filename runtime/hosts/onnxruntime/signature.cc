#include "hosts/onnxruntime/signature.h"

namespace opsmith::ort {
namespace {

// Inputs with a type variable take any type, so that the op's own check is the one to refuse it.
ElementType declared(const TensorType& type, const OpsmithTensorInfo& info) {
  if (type.variable >= 0) return kAnyType;
  return element_type(info.accumulator ? accumulator(type.fixed) : type.fixed);
}

Parameters::Item single(const TensorType& type, const OpsmithTensorInfo& info) {
  return {declared(type, info), info.dispensable ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED};
}

// Where shapes cannot be inferred, nor can types, and ONNX Runtime gives an output of any type that
// of the last input of any type. This is whether that is sure to be right.
bool is_guessed_right(const Signature& signature, const TensorType& type,
                      const OpsmithTensorInfo& info) {
  if (type.variable < 0) return true;
  if (info.accumulator || signature.lists.size() > 1) return false;
  std::vector<std::size_t> slots = signature.singles;
  slots.insert(slots.end(), signature.lists.begin(), signature.lists.end());
  while (!slots.empty()) {
    const OpsmithTensorInfo& input = signature.op.inputs()[slots.back()];
    const int variable = signature.op.input_type(slots.back()).variable;
    slots.pop_back();
    if (variable < 0) continue;
    if (variable != type.variable || input.accumulator) return false;
    if (!input.dispensable && !input.duplicable) return true;
  }
  return signature.op.types()[type.variable].attr < 0;
}

void declare_inputs(Signature& signature) {
  const Op& op = signature.op;
  Parameters& inputs = signature.inputs;
  for (const std::size_t slot : signature.singles) {
    inputs.items.push_back(single(op.input_type(slot), op.inputs()[slot]));
  }
  if (signature.lists.empty()) return;
  const std::size_t slot = signature.lists[0];
  inputs.homogeneous = signature.lists.size() == 1;
  inputs.items.push_back(
      {inputs.homogeneous ? declared(op.input_type(slot), op.inputs()[slot]) : kAnyType,
       INPUT_OUTPUT_VARIADIC});
}

// From a list on, or from a type that it would guess wrong, the outputs are one variadic
// parameter. ONNX Runtime makes no guess for that unless it is homogeneous.
void declare_outputs(Signature& signature) {
  const Op& op = signature.op;
  Parameters& outputs = signature.outputs;
  for (const Result& result : signature.results) {
    const auto& [info, slot] = result;
    const TensorType& type = info->mutated ? op.input_type(slot) : op.output_type(slot);
    const bool guessed = is_guessed_right(signature, type, *info);
    if (guessed && !info->duplicable) {
      outputs.items.push_back(single(type, *info));
      continue;
    }
    // A node must have all that come before a variadic one, so those that it may end without join
    // it.
    const bool joined = outputs.items.size() > signature.sure_outputs;
    if (joined) outputs.items.resize(signature.sure_outputs);
    outputs.least = static_cast<int>(signature.sure_outputs - outputs.items.size());
    outputs.homogeneous = guessed && !joined && &result == &signature.results.back();
    outputs.items.push_back(
        {outputs.homogeneous ? declared(type, *info) : kAnyType, INPUT_OUTPUT_VARIADIC});
    return;
  }
}

}  // namespace

Signature::Signature(const Op& target) : op(target) {
  for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
    if (!op.outputs()[slot].intermediate) results.push_back({&op.outputs()[slot], slot});
  }
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op.inputs()[slot];
    (info.duplicable ? lists : singles).push_back(slot);
    if (info.mutated) results.push_back({&info, slot});
  }
  for (std::size_t i = 0; i < results.size() && !results[i].info->duplicable; ++i) {
    if (!results[i].info->dispensable) sure_outputs = i + 1;
  }
  declare_inputs(*this);
  declare_outputs(*this);
}

}  // namespace opsmith::ort
