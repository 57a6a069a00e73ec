#include "program/gradient_writer.h"

#include <algorithm>

namespace opsmith {

GradientWriter::GradientWriter(const Operators& ops, const BackwardRequest& request, Shared& shared)
    : request_(request),
      shared_(shared),
      flow_(ops, request, shared.dependences),
      gradients_(flow_.values().size()),
      next_(flow_.nodes().size()) {
  for (const auto& [output, gradient] : request.output_gradients) {
    shared_.names.insert(gradient);
    const int value = flow_.last(output);
    if (flow_.values()[value].parts == 1) gradients_[value].name = gradient;
    if (flow_.values()[value].parts > 1) gradients_[value].parts.push_back(gradient);
  }
}

Operators GradientWriter::reverse(const Operators& ops) {
  Operators result;
  for (std::size_t i = ops.size(); i-- > 0;) {
    if (const NetOp* net = as_net(*ops[i])) {
      const Operators inner = reverse(net->ops());
      if (!inner.empty()) result.push_back(create_net(inner));
    } else if (const Flow::Node& node = flow_.nodes()[--next_]; !node.wanted.empty()) {
      if (node.dependence == nullptr) {
        add_grad_op(node, result);
      } else {
        add_loop_grad(node, result);
      }
    }
  }
  return result;
}

NameMap GradientWriter::input_gradients() const {
  NameMap found;
  for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
    const std::string& name = gradients_[flow_.sources()[i]].name;
    if (!name.empty()) found.emplace(request_.inputs[i], name);
  }
  return found;
}

std::string GradientWriter::fresh(const std::string& wanted) {
  const auto taken = [&](const std::string& name) {
    return shared_.names.contains(name) || flow_.uses(name) || request_.taken(name);
  };
  return *shared_.names.insert(first_free(wanted, taken)).first;
}

// The variable of a forward value, if it still holds what a gradient needs of that.
const std::string& GradientWriter::saved(int index, bool read, const Flow::Node& node) const {
  const Flow::Value& value = flow_.values()[index];
  if (value.overwriter == nullptr || (!read && value.keeps_shape)) return *value.name;
  fail("the gradient of ", node.op->heading(), " needs '", *value.name,
       "' as it was then, but it is overwritten by ", value.overwriter->heading(),
       "; take all gradients before the update, or give the new value another name");
}

// The variable that one term of a gradient goes to. After the last term, `after` sums them.
std::string GradientWriter::add_part(int index, Operators& after) {
  const Flow::Value& value = flow_.values()[index];
  Gradient& gradient = gradients_[index];
  if (gradient.name.empty()) gradient.name = fresh(gradient_name(*value.name));
  if (value.parts == 1) return gradient.name;
  gradient.parts.push_back(fresh(cat(gradient.name, "@PART", gradient.parts.size())));
  if (std::ssize(gradient.parts) == value.parts) {
    after.push_back(create_op("sums", {{"xs", gradient.parts}}, {{"out", {gradient.name}}}));
  }
  return gradient.parts.back();
}

// The grad op may need outputs that the forward op did not keep, so a second run of it gives
// them. Where only their shapes are needed, the executor prunes that run.
Slots GradientWriter::rerun_if_needed(const Flow::Node& node, Operators& result) {
  const Op& op = node.op->op();
  const bool needed = std::ranges::any_of(op.grad_inputs(), [&](const GradSlot& slot) {
    return slot.role != kOpsmithForwardInput &&
           std::ranges::count(node.outputs[slot.forward], Flow::kNoValue) != 0;
  });
  if (!needed) return {};
  for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
    for (const int value : node.inputs[slot]) saved(value, op.reads(slot, ~0ULL), node);
  }
  Slots outputs = node.op->outputs();
  for (auto& [slot, names] : outputs) {
    for (std::string& name : names) name = fresh(cat(slot, "@RERUN", shared_.names.size()));
  }
  result.push_back(
      std::make_shared<OperatorWithKernel>(op, node.op->inputs(), outputs, node.op->attrs()));
  return outputs;
}

std::string GradientWriter::zeros_like(const std::string& name, Operators& result) {
  std::string zeros = fresh(gradient_name(name) + "@ZERO");
  result.push_back(create_op("fill_zeros_like", {{"x", {name}}}, {{"out", {zeros}}}));
  return zeros;
}

// `wanted` has a bit for each output of the grad op that is computed.
Slots GradientWriter::grad_inputs(const Flow::Node& node, std::uint64_t wanted, Operators& result) {
  const Op& op = node.op->op();
  const Slots rerun = rerun_if_needed(node, result);
  Slots inputs;
  for (std::size_t slot = 0; slot < op.grad_inputs().size(); ++slot) {
    const auto [role, forward] = op.grad_inputs()[slot];
    const Flow::Values& values =
        (role == kOpsmithForwardInput ? node.inputs : node.outputs)[forward];
    const bool is_gradient = role == kOpsmithOutputGradient;
    Names& names = inputs[op.grad()->inputs()[slot].name];
    for (std::size_t item = 0; item < values.size(); ++item) {
      const int value = values[item];
      if (is_gradient && value != Flow::kNoValue && flow_.values()[value].parts != 0) {
        names.push_back(gradients_[value].name);
        continue;
      }
      const std::string& name =
          value == Flow::kNoValue
              ? rerun.at(op.outputs()[forward].name)[item]
              : saved(value, !is_gradient && op.grad()->reads(slot, wanted), node);
      names.push_back(is_gradient ? zeros_like(name, result) : name);
    }
  }
  return inputs;
}

void GradientWriter::add_grad_op(const Flow::Node& node, Operators& result) {
  const Op& op = node.op->op();
  Operators after;
  Slots outputs;
  std::uint64_t wanted = 0;
  for (std::size_t slot = 0; slot < op.grad_outputs().size(); ++slot) {
    const int input = op.grad_outputs()[slot].forward;
    Names& names = outputs[op.grad()->outputs()[slot].name];
    names.resize(node.inputs[input].size());
    for (std::size_t item = 0; item < node.wanted[input].size(); ++item) {
      if (!node.wanted[input][item]) continue;
      names[item] = add_part(node.inputs[input][item], after);
      wanted |= std::uint64_t{1} << slot;
    }
  }
  Slots inputs = grad_inputs(node, wanted, result);
  result.push_back(std::make_shared<OperatorWithKernel>(*op.grad(), std::move(inputs),
                                                        std::move(outputs), node.op->attrs()));
  result.insert(result.end(), after.begin(), after.end());
}

}  // namespace opsmith
