#include "program/flow.h"

#include <algorithm>

namespace opsmith {
namespace {

constexpr std::uint64_t kAllOutputs = ~std::uint64_t{0};

constexpr const char* kHowToStop =
    "If it should count as a constant, use stop_gradient or the no-grad set";

// A net has no dtypes but those that the schemas of its ops imply.
bool may_be_floating(const LeafOp& op, const TensorType& type) {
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
    const bool floating = may_be_floating(*node.op, op.input_type(slot)) || node.op->depth() != 0;
    if (!op.reads(slot, outputs) || !floating) continue;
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

template <typename Test, typename Visit>
void Flow::each_source(const Node& node, const Test& test, const Visit& visit) const {
  if (node.dependence == nullptr) return each_input(node, outputs_where(node, test), visit);
  const std::vector<Position> inputs = loop_inputs(*as_loop(*node.op));
  const Values outputs = loop_outputs(node);
  const bool through_tape = test(values_[node.output("tape")[0]]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    bool passes = through_tape;
    for (std::size_t output = 0; output < outputs.size() && !passes; ++output) {
      passes = (*node.dependence)[output][i] && test(values_[outputs[output]]);
    }
    const int value = node.inputs[inputs[i].slot][inputs[i].item];
    if (passes && !values_[value].blocked) visit(inputs[i].slot, inputs[i].item, value);
  }
}

std::vector<Flow::Position> Flow::loop_inputs(const LoopOp& loop) {
  std::vector<Position> positions;
  for (std::size_t slot = 0; slot < loop.op().inputs().size(); ++slot) {
    if (!loop.op().inputs()[slot].duplicable) continue;
    for (std::size_t item = 0; item < loop.inputs_at(slot).size(); ++item) {
      positions.push_back({slot, item});
    }
  }
  return positions;
}

Flow::Values Flow::loop_outputs(const Node& node) {
  Values values = node.output("final");
  std::ranges::copy(node.output("stacked"), std::back_inserter(values));
  return values;
}

const Dependence& Flow::dependence_of(const LoopOp& loop) {
  if (const auto found = dependences_.find(&loop); found != dependences_.end())
    return found->second;
  const Body& body = loop.body();
  Names inputs = body.arguments;
  std::ranges::copy(loop.captured(), std::back_inserter(inputs));
  const std::size_t memories = loop.finals().size();
  const std::size_t first_memory = loop.sequences().size();
  Dependence found(memories + loop.stacked().size(), std::vector<bool>(inputs.size()));
  for (std::size_t output = 0; output < found.size(); ++output) {
    const BackwardRequest request{{{body.results[output], ""}}, {}, request_.stops, request_.taken};
    const Flow step(body.ops, request, dependences_);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      found[output][i] = step.first_value_reaches(inputs[i]);
    }
    // With no steps, the final value is the first.
    if (output < memories) found[output][first_memory + output] = true;
  }
  // What depends on a memory depends on all that earlier steps put into it: Warshall's closure.
  for (std::size_t memory = 0; memory < memories; ++memory) {
    if (request_.stops(loop.memory(memory))) continue;
    for (std::vector<bool>& row : found) {
      for (std::size_t i = 0; row[first_memory + memory] && i < inputs.size(); ++i) {
        row[i] = row[i] || found[memory][i];
      }
    }
  }
  return dependences_[&loop] = std::move(found);
}

bool Flow::first_value_reaches(const std::string& name) const {
  if (!uses(name)) return false;
  // A value that an update leaves counts too, so that the update is refused and not overlooked.
  for (int value = last(name);; value = values_[value].previous) {
    const int previous = values_[value].previous;
    const bool updated = previous == kNoValue || values_[previous].keeps_shape;
    if (values_[value].reaches && updated) return true;
    if (previous == kNoValue) return false;
  }
}

Flow::Flow(const Operators& ops, const BackwardRequest& request, Dependences& dependences)
    : request_(request), dependences_(dependences) {
  for (const LeafOp* op : flatten(ops)) add_node(*op);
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

int Flow::write(const std::string& name, const LeafOp& op, bool in_place) {
  int& current = current_.try_emplace(name, kNoValue).first->second;
  if (current != kNoValue) values_[current].overwriter = &op;
  for (int old = current; !in_place && old != kNoValue && values_[old].keeps_shape;) {
    values_[old].keeps_shape = false;
    old = values_[old].previous;
  }
  values_.push_back({.name = &name, .blocked = request_.stops(name), .previous = current});
  return current = static_cast<int>(values_.size()) - 1;
}

void Flow::add_node(const LeafOp& op) {
  const Op& schema = op.op();
  Node& node = nodes_.emplace_back(Node{&op});
  for (std::size_t slot = 0; slot < schema.inputs().size(); ++slot) {
    Values& values = node.inputs.emplace_back();
    for (const std::string& name : op.inputs_at(slot)) values.push_back(read(name));
  }
  for (const std::string& name : op.updates()) {
    node.updates.push_back(write(*values_[last(name)].name, op, /*in_place=*/true));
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
  const LoopOp* loop = as_loop(op);
  if (loop == nullptr || loop->kind() == LoopOp::Kind::kGradient) return;
  node.dependence = &dependence_of(*loop);
  // A second derivative must find its way here, to be refused.
  values_[last(loop->tape())].blocked = false;
}

void Flow::mark_reaching() {
  for (const auto& [name, gradient] : request_.output_gradients) {
    Value& output = values_[read(name)];
    output.reaches = !output.blocked;
  }
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    each_source(nodes_[i], std::mem_fn(&Value::reaches),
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
      if (node.dependence == nullptr) {
        if (varies(std::uint64_t{1} << slot)) mark(node.outputs[slot]);
        continue;
      }
      for (const int output : node.outputs[slot]) {
        each_source(
            node, [&](const Value& value) { return &value == &values_[output]; },
            [&](std::size_t, std::size_t, int value) {
              if (values_[value].varies) mark({output});
            });
      }
    }
    if (!node.updates.empty() && varies(kAllOutputs)) mark(node.updates);
  }
}

void Flow::count_parts(Node& node) {
  for (const int update : node.updates) {
    if (values_[update].parts == 0) continue;
    each_input(node, kAllOutputs, [&](std::size_t, std::size_t, int value) {
      if (!values_[value].varies) return;
      refuse_update(node, update, "after");
    });
  }
  const auto has_parts = [](const Value& value) { return value.parts != 0; };
  each_source(node, has_parts, [&](std::size_t slot, std::size_t item, int value) {
    if (!values_[value].varies) return;
    check_derivative(node, slot, value);
    node.wanted.resize(node.inputs.size());
    node.wanted[slot].resize(node.inputs[slot].size());
    node.wanted[slot][item] = true;
    ++values_[value].parts;
  });
  if (node.dependence != nullptr) return check_loop_updates(node);
  const Op& op = node.op->op();
  const std::uint64_t active = outputs_where(node, has_parts);
  for (int slot = 0; slot < std::ssize(node.outputs) && !node.wanted.empty(); ++slot) {
    if ((active >> slot & 1U) == 0 || takes_gradient_of(op, slot)) continue;
    op.refuse(op.outputs()[slot].where, "there is no gradient through its intermediate output ",
              op.outputs()[slot].name, "; make that an ordinary output, or have the gradient ",
              "compute it from the inputs");
  }
}

void Flow::refuse_update(const Node& node, int update, const char* when) const {
  fail("there is no gradient through an update in place, but '", *values_[update].name,
       "' is used ", when, " ", node.op->heading(),
       "; compute the new value with an op that returns it. ", kHowToStop);
}

// One step of a loop may use what an earlier step updated.
void Flow::check_loop_updates(const Node& node) const {
  if (node.wanted.empty()) return;
  each_source(
      node, [](const Value& value) { return value.parts != 0; },
      [&](std::size_t, std::size_t, int value) {
        for (const int update : node.updates) {
          if (values_[update].previous == value) refuse_update(node, update, "and updated inside");
        }
      });
}

void Flow::check_derivative(const Node& node, std::size_t slot, int value) const {
  const Op& op = node.op->op();
  if (node.dependence != nullptr) return;
  if (node.op->depth() != 0) {
    op.refuse(op.entry().where, "there is no second derivative through a loop. ", kHowToStop);
  }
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
