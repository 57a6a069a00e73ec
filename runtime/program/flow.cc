#include "program/flow.h"

#include <algorithm>

namespace opsmith {
namespace {

constexpr std::uint64_t kAllOutputs = ~std::uint64_t{0};

constexpr const char* kHowToStop =
    "If it should count as a constant, use stop_gradient or the no-grad set";

// A net has no dtypes but those that the schemas of its ops imply.
bool may_be_floating(const OperatorWithKernel& op, const TensorType& type) {
  if (type.variable < 0) return is_floating(type.fixed);
  const TypeVariable& variable = op.op().types()[type.variable];
  if (variable.attr < 0) return variable.dtypes >> static_cast<int>(DType::kFloat16) != 0;
  return is_floating(*parse_dtype(op.attrs().get<std::string>(variable.name)));
}

bool takes_gradient_of(const Op& op, int output) {
  return std::ranges::any_of(op.grad_inputs(), [&](const GradSlot& slot) {
    return slot.role == kOpsmithOutputGradient && slot.forward == output;
  });
}

}  // namespace

template <typename Visit>
void Flow::each_input(const Node& node, std::uint64_t outputs, const Visit& visit) const {
  if (outputs == 0) return;
  const Op& op = node.op->op();
  for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (!op.reads(slot, outputs) || !may_be_floating(*node.op, op.input_type(slot))) continue;
    for (std::size_t item = 0; item < node.inputs[slot].size(); ++item) {
      const int value = node.inputs[slot][item];
      if (!values_[value].blocked) visit(slot, item, value);
    }
  }
}

template <typename Test>
std::uint64_t Flow::outputs_where(const Node& node, const Test& test) const {
  std::uint64_t bits = 0;
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    for (const int value : node.outputs[slot]) {
      if (value != kNoValue && test(values_[value])) bits |= std::uint64_t{1} << slot;
    }
  }
  return bits;
}

Flow::Flow(const Operators& ops, const BackwardRequest& request) : request_(request) {
  for (const OperatorWithKernel* op : flatten(ops)) add_node(*op);
  mark_reaching();
  for (const std::string& name : request.inputs) sources_.push_back(find_source(name));
  mark_varying();
  for (const auto& [name, gradient] : request.output_gradients) {
    Value& output = values_[last(name)];
    if (output.varies) ++output.parts;
  }
  for (std::size_t i = nodes_.size(); i-- > 0;) count_parts(nodes_[i]);
}

int Flow::read(const std::string& name) {
  const auto [found, added] = current_.try_emplace(name, values_.size());
  if (added) values_.push_back({&name, request_.stops(name)});
  return found->second;
}

int Flow::write(const std::string& name, const OperatorWithKernel& op, bool in_place) {
  int& current = current_.try_emplace(name, kNoValue).first->second;
  if (current != kNoValue) values_[current].overwriter = &op;
  for (int old = current; !in_place && old != kNoValue && values_[old].keeps_shape;) {
    values_[old].keeps_shape = false;
    old = values_[old].previous;
  }
  values_.push_back({.name = &name, .blocked = request_.stops(name), .previous = current});
  return current = static_cast<int>(values_.size()) - 1;
}

void Flow::add_node(const OperatorWithKernel& op) {
  const Op& schema = op.op();
  Node& node = nodes_.emplace_back(Node{&op});
  for (std::size_t slot = 0; slot < schema.inputs().size(); ++slot) {
    Values& values = node.inputs.emplace_back();
    for (const std::string& name : op.inputs_at(slot)) values.push_back(read(name));
  }
  for (std::size_t slot = 0; slot < schema.inputs().size(); ++slot) {
    if (!schema.inputs()[slot].mutated) continue;
    for (const std::string& name : op.inputs_at(slot)) {
      node.updates.push_back(write(name, op, /*in_place=*/true));
    }
  }
  for (std::size_t slot = 0; slot < schema.outputs().size(); ++slot) {
    const OpsmithTensorInfo& info = schema.outputs()[slot];
    // A second derivative that needs that of an intermediate must fail, not lose the term.
    const bool blocks =
        (info.no_gradient && !info.intermediate) || !may_be_floating(op, schema.output_type(slot));
    Values& values = node.outputs.emplace_back();
    for (const std::string& name : op.outputs_at(slot)) {
      values.push_back(name.empty() ? kNoValue : write(name, op, /*in_place=*/false));
      if (blocks && !name.empty()) values_.back().blocked = true;
    }
  }
}

void Flow::mark_reaching() {
  for (const auto& [name, gradient] : request_.output_gradients) {
    Value& output = values_[read(name)];
    output.reaches = !output.blocked;
  }
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    each_input(nodes_[i], outputs_where(nodes_[i], std::mem_fn(&Value::reaches)),
               [&](std::size_t, std::size_t, int value) { values_[value].reaches = true; });
  }
}

// The first value that reaches an output, so that any later one which does is seen to depend on it.
int Flow::find_source(const std::string& name) {
  int source = read(name);
  for (int value = source; value != kNoValue; value = values_[value].previous) {
    if (values_[value].reaches || !values_[source].reaches) source = value;
  }
  return source;
}

void Flow::mark_varying() {
  const auto mark = [&](const Values& values) {
    for (const int value : values) {
      if (value != kNoValue) values_[value].varies = !values_[value].blocked;
    }
  };
  mark(sources_);
  for (const Node& node : nodes_) {
    const auto varies = [&](std::uint64_t outputs) {
      bool any = false;
      each_input(node, outputs,
                 [&](std::size_t, std::size_t, int value) { any = any || values_[value].varies; });
      return any;
    };
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
      if (varies(std::uint64_t{1} << slot)) mark(node.outputs[slot]);
    }
    if (!node.updates.empty() && varies(kAllOutputs)) mark(node.updates);
  }
}

void Flow::count_parts(Node& node) {
  for (const int update : node.updates) {
    if (values_[update].parts == 0) continue;
    each_input(node, kAllOutputs, [&](std::size_t, std::size_t, int value) {
      if (!values_[value].varies) return;
      fail("there is no gradient through an update in place, but '", *values_[update].name,
           "' is used after ", node.op->debug_string(),
           "; compute the new value with an op that returns it. ", kHowToStop);
    });
  }
  const auto active = outputs_where(node, [](const Value& value) { return value.parts != 0; });
  each_input(node, active, [&](std::size_t slot, std::size_t item, int value) {
    if (!values_[value].varies) return;
    check_derivative(node, slot, value);
    node.wanted.resize(node.inputs.size());
    node.wanted[slot].resize(node.inputs[slot].size());
    node.wanted[slot][item] = true;
    ++values_[value].parts;
  });
  const Op& op = node.op->op();
  for (int slot = 0; slot < std::ssize(node.outputs) && !node.wanted.empty(); ++slot) {
    if ((active >> slot & 1U) == 0 || takes_gradient_of(op, slot)) continue;
    op.refuse(op.outputs()[slot].where, "there is no gradient through its intermediate output ",
              op.outputs()[slot].name, "; make that an ordinary output, or have the gradient ",
              "compute it from the inputs");
  }
}

void Flow::check_derivative(const Node& node, std::size_t slot, int value) const {
  const Op& op = node.op->op();
  if (op.grad() != nullptr && op.gradient_slot(static_cast<int>(slot))) return;
  const OpsmithTensorInfo& info = op.inputs()[slot];
  const char* remedy = "give the spec a `formula`, a `grad` or a `grad_kernel`";
  if (op.name().ends_with("_grad"))
    remedy = "for a second derivative give the spec `grad_order: 2`";
  if (op.grad() != nullptr) remedy = "the spec's `grad` maps it to none, so give it a rule there";
  if (info.mutated) remedy = "it is updated in place, so use an op that returns the new value";
  op.refuse(op.grad() == nullptr ? op.entry().where : info.where, "there is no gradient for ",
            info.name, ", which is '", *values_[value].name, "'; ", remedy, ". ", kHowToStop);
}

}  // namespace opsmith
