#include "program/backward.h"

#include <unordered_set>

#include "program/gradient_writer.h"
#include "program/program.h"

namespace opsmith {
namespace {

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
  GradientWriter::Shared shared;
  GradientWriter writer(ops, request, shared);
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
  for (const std::string& name : inputs) program.check_visible(program.variable(name));
  for (const std::string& name : no_grad) program.index(name);
  const VarInfo& info = program.variable(loss);
  program.check_visible(info);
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
    for (const std::string& name : inputs) {
      const std::string& gradient = found.emplace_back(result.gradients[name]);
      if (!gradient.empty() && gradient != loss_gradient) program.mark_gradient(gradient, name);
    }
  });
  return found;
}

}  // namespace opsmith
