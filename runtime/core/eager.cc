#include "core/eager.h"

#include <algorithm>

namespace opsmith {
namespace {

Call make_call(const Op& op, std::span<const Tensors> inputs, const AttributeMap& attrs,
               Arena& arena) {
  if (inputs.size() > op.inputs().size()) {
    op.refuse(op.entry().where, "takes ", op.inputs().size(), " inputs, but got ", inputs.size());
  }
  Call call(op, arena);
  for (std::size_t slot = 0; slot < inputs.size(); ++slot) bind_input(call, slot, inputs[slot]);
  call.set_attrs(attrs);
  return call;
}

// The gradients of one output, with zeros for those that the caller left out.
Tensors complete_grads(const Call& forward, int slot, std::span<const Tensors> given,
                       const Placement& placement) {
  const OpsmithTensorInfo& info = forward.op().outputs()[slot];
  const DeviceContext& context = placement.context();
  const auto outputs = forward.output(slot);
  Tensors grads = slot < std::ssize(given) ? given[slot] : Tensors();
  if (grads.empty()) grads.resize(outputs.size());
  if (grads.size() != outputs.size()) {
    forward.op().refuse(info.where, info.name, " has ", outputs.size(), " tensors, but got ",
                        grads.size(), " gradients");
  }
  for (std::size_t item = 0; item < grads.size(); ++item) {
    Tensor& grad = grads[item];
    if (!grad.defined()) {
      grad = Tensor(dtype_of(outputs[item]), shape_of(outputs[item]), context);
      context.clear(grad.view().data, bytes_of(outputs[item]));
    } else if (grad.rank() == 0 && context.is_cuda() && !grad.place().is_cuda()) {
      grad = Tensor::copy_of(grad.view(), context);
    }
    placement.admit(forward.op(), info, "the gradient of ", grad);
  }
  return grads;
}

bool has_floats(std::span<const OpsmithTensor> tensors) {
  return !tensors.empty() && is_floating(dtype_of(tensors[0]));
}

// Whether a gradient can pass from some output to some input, given this call's dtypes.
bool carries_gradient(const Call& call) {
  const Op& op = call.op();
  bool from = false;
  bool to = false;
  for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
    from = from || (!op.outputs()[slot].no_gradient && has_floats(call.output(slot)));
  }
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
    const bool differentiable = op.grad() == nullptr || op.gradient_slot(static_cast<int>(slot));
    to = to || (differentiable && has_floats(call.input(slot)));
  }
  return (from || op.mutates()) && to;
}

}  // namespace

void bind_input(Call& call, std::size_t slot, Span<Tensor> tensors) {
  const OpsmithTensorInfo& info = call.op().inputs()[slot];
  const auto items = call.add_input(slot, tensors.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Tensor& tensor = tensors[static_cast<Index>(i)];
    if (!tensor.defined()) call.op().refuse(info.where, argument_name(info, i), " holds no tensor");
    if (info.mutated && tensor.read_only()) call.refuse_read_only(slot);
    items[i] = tensor.view();
    if (tensor.usage() != nullptr) call.set_resident(items[i], *tensor.usage());
  }
}

Tensors allocate_output(Call& call, std::size_t slot, const DeviceContext& context) {
  Tensors tensors;
  for (OpsmithTensor& output : call.output(slot)) {
    output.data = tensors.emplace_back(dtype_of(output), shape_of(output), context).view().data;
  }
  return tensors;
}

void settle_output(Call& call, std::size_t slot, Tensor& tensor) {
  if (!call.op().outputs()[slot].dynamic) return;
  OpsmithTensor& output = call.output(slot)[0];
  // A small result should not keep a large block alive.
  constexpr Index kSlackBytes = 1 << 16;
  const bool wasteful = bytes_of(tensor.view()) > 4 * bytes_of(output) + kSlackBytes;
  tensor = tensor.reshaped(shape_of(output));
  if (wasteful) tensor = tensor.clone();
  output.data = tensor.view().data;
}

std::vector<Tensors> finish_call(Call& call, const DeviceContext& context) {
  std::vector<Tensors> outputs;
  for (std::size_t slot = 0; slot < call.op().outputs().size(); ++slot) {
    outputs.push_back(allocate_output(call, slot, context));
  }
  call.run(context);
  for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
    for (Tensor& tensor : outputs[slot]) settle_output(call, slot, tensor);
  }
  return outputs;
}

std::vector<Tensors> call(const Op& op, std::span<const Tensors> inputs, const AttributeMap& attrs,
                          const DeviceContext& context) {
  Arena arena;
  Call call = make_call(op, inputs, attrs, arena);
  call.infer();
  if (const int viewed = call.viewed_input(); viewed >= 0) {
    return {{inputs[viewed][0].reshaped(shape_of(call.output(0)[0]))}};
  }
  return finish_call(call, Placement(call, context).context());
}

std::vector<Tensors> vjp(const Op& op, std::span<const Tensors> inputs,
                         std::span<const Tensors> output_grads, const AttributeMap& attrs,
                         const DeviceContext& context) {
  Arena arena;
  Call forward = make_call(op, inputs, attrs, arena);
  return vjp(forward, output_grads, context);
}

std::vector<Tensors> vjp(Call& forward, std::span<const Tensors> output_grads,
                         const DeviceContext& requested) {
  const Op& op = forward.op();
  forward.infer();
  std::vector<Tensors> input_grads(op.inputs().size());
  if (!carries_gradient(forward)) return input_grads;
  const Placement placement(forward, requested);
  const DeviceContext& context = placement.context();

  // The forward op runs only if the gradient reads its outputs, or needs their shapes.
  std::vector<Tensors> kept;
  Tensors copies;
  if (op.has_dynamic_dims() ||
      std::ranges::count(op.grad_inputs(), kOpsmithForwardOutput, &GradSlot::role) != 0) {
    // A gradient leaves its inputs as they are.
    for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
      for (OpsmithTensor& input :
           op.inputs()[slot].mutated ? forward.input(slot) : std::span<OpsmithTensor>()) {
        input.data =
            copies.emplace_back(Tensor::copy_of(input, context, context.place())).view().data;
        input.strides = nullptr;
      }
    }
    kept = finish_call(forward, context);
  }
  Call grad = forward.gradient();
  for (std::size_t slot = 0; slot < op.grad_inputs().size(); ++slot) {
    const auto [role, output] = op.grad_inputs()[slot];
    if (role != kOpsmithOutputGradient) continue;
    bind_input(grad, slot,
               kept.emplace_back(complete_grads(forward, output, output_grads, placement)));
  }
  grad.infer();
  // The input that a grad op can view is the gradient of its only output.
  std::vector<Tensors> results =
      grad.viewed_input() < 0
          ? finish_call(grad, context)
          : std::vector<Tensors>{{kept.back()[0].reshaped(shape_of(grad.output(0)[0]))}};
  for (std::size_t slot = 0; slot < results.size(); ++slot) {
    input_grads[op.grad_outputs()[slot].forward] = std::move(results[slot]);
  }
  return input_grads;
}

}  // namespace opsmith
