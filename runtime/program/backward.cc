#include "program/backward.h"

#include <unordered_set>

#include "program/flow.h"
#include "program/program.h"

namespace opsmith {
namespace {

// `name`, or else the first of "name@2", "name@3", ... that is free.
template <typename Taken>
std::string first_free(const std::string& name, const Taken& taken) {
  std::string candidate = name;
  for (int number = 2; taken(candidate); ++number) candidate = cat(name, "@", number);
  return candidate;
}

// Writes the operators that a Flow calls for.
class Writer {
 public:
  Writer(const Operators& ops, const BackwardRequest& request)
      : request_(request),
        flow_(ops, request),
        gradients_(flow_.values().size()),
        next_(flow_.nodes().size()) {
    for (const auto& [output, gradient] : request.output_gradients) {
      names_.insert(gradient);
      const int value = flow_.last(output);
      if (flow_.values()[value].parts == 1) gradients_[value].name = gradient;
      if (flow_.values()[value].parts > 1) gradients_[value].parts.push_back(gradient);
    }
  }

  Operators reverse(const Operators& ops) {
    Operators result;
    for (std::size_t i = ops.size(); i-- > 0;) {
      if (const NetOp* net = as_net(*ops[i])) {
        const Operators inner = reverse(net->ops());
        if (!inner.empty()) result.push_back(create_net(inner));
      } else if (const Flow::Node& node = flow_.nodes()[--next_]; !node.wanted.empty()) {
        add_grad_op(node, result);
      }
    }
    return result;
  }

  NameMap input_gradients() const {
    NameMap found;
    for (std::size_t i = 0; i < request_.inputs.size(); ++i) {
      const std::string& name = gradients_[flow_.sources()[i]].name;
      if (!name.empty()) found.emplace(request_.inputs[i], name);
    }
    return found;
  }

 private:
  struct Gradient {
    std::string name;
    Names parts;
  };

  std::string fresh(const std::string& wanted) {
    const auto taken = [&](const std::string& name) {
      return names_.contains(name) || flow_.uses(name) || request_.taken(name);
    };
    return *names_.insert(first_free(wanted, taken)).first;
  }

  // The variable of a forward value, if it still holds what a gradient needs of that.
  const std::string& saved(int index, bool read, const Flow::Node& node) const {
    const Flow::Value& value = flow_.values()[index];
    if (value.overwriter == nullptr || (!read && value.keeps_shape)) return *value.name;
    fail("the gradient of ", node.op->debug_string(), " needs '", *value.name,
         "' as it was then, but it is overwritten by ", value.overwriter->debug_string(),
         "; take all gradients before the update, or give the new value another name");
  }

  // The variable that one term of a gradient goes to. After the last term, `after` sums them.
  std::string add_part(int index, Operators& after) {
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
  Slots rerun_if_needed(const Flow::Node& node, Operators& result) {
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
      for (std::string& name : names) name = fresh(cat(slot, "@RERUN", names_.size()));
    }
    result.push_back(
        std::make_shared<OperatorWithKernel>(op, node.op->inputs(), outputs, node.op->attrs()));
    return outputs;
  }

  std::string zeros_like(const std::string& name, Operators& result) {
    std::string zeros = fresh(gradient_name(name) + "@ZERO");
    result.push_back(create_op("fill_zeros_like", {{"x", {name}}}, {{"out", {zeros}}}));
    return zeros;
  }

  // `wanted` has a bit for each output of the grad op that is computed.
  Slots grad_inputs(const Flow::Node& node, std::uint64_t wanted, Operators& result) {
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

  void add_grad_op(const Flow::Node& node, Operators& result) {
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

  const BackwardRequest& request_;
  Flow flow_;
  std::vector<Gradient> gradients_;  // By value.
  std::unordered_set<std::string> names_;
  std::size_t next_;  // The nodes before this one are still to be visited.
};

// Appends the gradient of a loss with respect to itself.
std::string append_one(Program& program, const VarInfo& loss) {
  if (count_elements(loss.shape) != 1) {
    fail("the loss '", loss.name, "' is ", loss.type_text(),
         ", but must have one element; reduce it with mean or sum, or give its gradient");
  }
  std::string name =
      first_free(gradient_name(loss.name), [&](const std::string& n) { return program.find(n); });
  program.append(create_op("fill_constant", {}, {{"out", {name}}},
                           {{"shape", loss.shape}, {"value", 1}, {"dtype", loss.dtype}}));
  program.mark_gradient(name);
  return name;
}

void check_loss_gradient(const VarInfo& loss, const VarInfo& gradient) {
  const auto may_equal = [](Index a, Index b) {
    return a == b || a == OPSMITH_UNKNOWN || b == OPSMITH_UNKNOWN;
  };
  if (gradient.dtype == loss.dtype && std::ranges::equal(loss.shape, gradient.shape, may_equal)) {
    return;
  }
  fail("'", loss.name, "' is ", loss.type_text(), ", but the gradient given for it is ",
       gradient.type_text());
}

}  // namespace

Backward differentiate(const Operators& ops, const BackwardRequest& request) {
  Writer writer(ops, request);
  auto net = create_net(writer.reverse(ops));
  return {std::move(net), writer.input_gradients()};
}

Backward backward(const OperatorPtr& forward, const Names& outputs, const NameSet& no_grad) {
  const auto whole = as_net(*forward) != nullptr ? std::static_pointer_cast<const NetOp>(forward)
                                                 : create_net({forward});
  BackwardRequest request{{},
                          whole->inputs(NetOp::kSlot),
                          [&](const std::string& name) { return no_grad.contains(name); },
                          [](const std::string&) { return false; }};
  const Names& written = whole->outputs(NetOp::kSlot);
  const std::unordered_set<std::string_view> known(written.begin(), written.end());
  for (const std::string& name : outputs) {
    if (!known.contains(name)) fail("the net has no output '", name, "'", suggest(name, written));
    request.output_gradients.emplace(name, gradient_name(name));
  }
  return differentiate(whole->ops(), request);
}

Names gradients(Program& program, const std::string& loss, const Names& inputs,
                const NameSet& no_grad, const std::string& loss_gradient) {
  for (const std::string& name : inputs) program.index(name);
  for (const std::string& name : no_grad) program.index(name);
  const VarInfo& info = program.variable(loss);
  enforce(is_floating(info.dtype), "the loss '", loss, "' is ", info.dtype,
          ", but only floats have gradients");
  if (!loss_gradient.empty()) check_loss_gradient(info, program.variable(loss_gradient));
  const auto stops = [&](const std::string& name) {
    const VarInfo& variable = program.variable(name);
    return variable.stop_gradient || !is_floating(variable.dtype) || no_grad.contains(name);
  };
  const auto taken = [&](const std::string& name) { return program.find(name).has_value(); };

  Names found;
  program.atomically([&] {
    const std::string seed = loss_gradient.empty() ? append_one(program, info) : loss_gradient;
    Backward result = differentiate(program.ops(), {{{loss, seed}}, inputs, stops, taken});
    for (const OperatorPtr& op : result.net->ops()) program.append(op);
    for (const std::string& name : result.net->outputs(NetOp::kSlot)) program.mark_gradient(name);
    for (const std::string& name : inputs) found.push_back(result.gradients[name]);
  });
  return found;
}

}  // namespace opsmith
