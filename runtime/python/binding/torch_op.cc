#include "python/binding/torch_op.h"

#include <algorithm>
#include <vector>

#include "python/binding/torch_direct.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;

struct Names {
  nb::handle shape = interned("shape");
  nb::handle dtype = interned("dtype");
  nb::handle needs_input_grad = interned("needs_input_grad");
  nb::handle save_for_backward = interned("save_for_backward");
  nb::handle saved_tensors = interned("saved_tensors");
  nb::handle mark_non_differentiable = interned("mark_non_differentiable");
  nb::handle set_materialize_grads = interned("set_materialize_grads");
  nb::handle state = interned("opsmith_state");
};

const Names& names() {
  static const Names kNames;
  return kNames;
}

nb::tuple tuple_of(const std::vector<nb::handle>& handles) {
  Items items(handles.size());
  for (const nb::handle item : handles) items.add(item);
  return items.tuple();
}

// Calls `visit` on each item of a list, or on the value of any other slot, even None.
template <typename Visit>
void each(const OpsmithTensorInfo& info, nb::handle value, const Visit& visit) {
  if (!info.duplicable) return visit(value);
  for (const nb::handle item : value) visit(item);
}

template <typename Change>
nb::object map(const OpsmithTensorInfo& info, nb::handle value, const Change& change) {
  if (!info.duplicable) return change(value);
  nb::list items;
  for (const nb::handle item : value) items.append(change(item));
  return items;
}

std::size_t count_of(const OpsmithTensorInfo& info, nb::handle value) {
  return info.duplicable ? nb::len(value) : 1;
}

bool carries_no_gradient(const OpsmithTensorInfo& output) {
  return output.no_gradient || output.intermediate;
}

nb::object outline_of(nb::handle tensor) {
  if (tensor.is_none() || PyTuple_CheckExact(tensor.ptr())) return nb::borrow(tensor);
  return nb::make_tuple(tensor.attr(names().shape), tensor.attr(names().dtype));
}

// On the device of `other`.
nb::object zeros_like(nb::handle outline, nb::handle other) {
  using namespace nb::literals;
  if (outline.is_none()) return nb::none();
  return nb::module_::import_("torch").attr("zeros")(outline[0], "dtype"_a = outline[1],
                                                     "device"_a = other.attr("device"));
}

// A second derivative may read what the first does not.
bool is_read(const Op& grad, std::size_t slot, std::uint64_t wanted) {
  return grad.reads(slot, wanted) || grad.grad() != nullptr;
}

// The input of the grad op that is the given input of `op`.
std::size_t grad_input_for(const Op& op, int input) {
  const auto is_it = [&](const GradSlot& wire) {
    return wire.role == kOpsmithForwardInput && wire.forward == input;
  };
  return std::ranges::find_if(op.grad_inputs(), is_it) - op.grad_inputs().begin();
}

}  // namespace

// A call on its way through the autograd function.
struct TorchOp::Pending {
  const nb::tuple& arguments;
  nb::handle run;
  nb::object result;  // Null until `run` has given it.
};

TorchOp::TorchOp(const Op& op, nb::object dispatch, TorchOp* grad)
    : op_(op),
      dispatch_(std::move(dispatch)),
      grad_(grad),
      is_constant_(!op.mutates() && std::ranges::all_of(op.outputs(), carries_no_gradient)),
      has_list_output_(std::ranges::any_of(op.outputs(), &OpsmithTensorInfo::duplicable)),
      has_lone_gradient_(
          !has_list_output_ &&
          std::ranges::count(op.grad_inputs(), kOpsmithOutputGradient, &GradSlot::role) == 1) {
  if (grad != nullptr) grad->forward_ = this;
}

nb::object TorchOp::call(const nb::tuple& arguments) const {
  auto [result, needs_gradient] = call_directly(op_, arguments);
  if (!result.is_valid()) return dispatch_(arguments);
  if (!needs_gradient || is_constant_) return std::move(result);
  Pending pending{arguments, {}, std::move(result)};
  return apply(pending);
}

nb::object TorchOp::record(nb::handle run, const nb::tuple& arguments) const {
  Pending pending{arguments, run, {}};
  return apply(pending);
}

nb::handle TorchOp::output_of(nb::handle result, std::size_t slot) const {
  return op_.outputs().size() == 1 ? result : PyTuple_GET_ITEM(result.ptr(), slot);
}

nb::object TorchOp::apply(Pending& pending) const {
  std::size_t count = 1;
  for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
    count += count_of(op_.inputs()[slot], pending.arguments[slot]);
  }
  Items inputs(count);
  inputs.add(nb::capsule(&pending));
  for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
    each(op_.inputs()[slot], pending.arguments[slot], [&](nb::handle item) { inputs.add(item); });
  }
  nb::object flat = nb::steal(PyObject_Call(apply_.ptr(), inputs.tuple().ptr(), nullptr));
  if (!flat.is_valid()) throw nb::python_error();
  if (!has_list_output_) return op_.outputs().empty() ? nb::none() : flat;

  Items outputs(op_.outputs().size());
  std::size_t next = 0;
  for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
    outputs.add(map(op_.outputs()[slot], output_of(pending.result, slot),
                    [&](nb::handle /*unrecorded*/) -> nb::object { return flat[next++]; }));
  }
  if (op_.outputs().size() == 1) return outputs.tuple()[0];
  return outputs.tuple();
}

// Those whose data the gradient reads, or whose history a second derivative needs. A bit for each.
std::uint64_t TorchOp::inputs_to_keep(std::uint64_t wanted) const {
  const Op& grad = *op_.grad();
  std::uint64_t kept = 0;
  for (std::size_t slot = 0; slot < grad.inputs().size(); ++slot) {
    const auto [role, forward] = op_.grad_inputs()[slot];
    if (role == kOpsmithForwardInput) {
      if (is_read(grad, slot, wanted) && !op_.inputs()[forward].mutated) {
        kept |= std::uint64_t{1} << forward;
      }
    } else if (role == kOpsmithForwardOutput && grad.reads(slot, wanted) &&
               carries_no_gradient(op_.outputs()[forward])) {
      // It has no history, so a second derivative through it alone would be taken for 0.
      const TensorType& type = op_.output_type(forward);
      if (type.variable < 0 && !is_floating(type.fixed)) continue;
      for (const GradSlot& output : op_.grad_outputs()) kept |= std::uint64_t{1} << output.forward;
    }
  }
  return kept;
}

// Saves tensors, and returns the arguments of the grad op with Ellipsis for each of those. In place
// of an output's gradient is the outline from which to make zeros.
nb::object TorchOp::save(nb::handle ctx, const Pending& pending, std::uint64_t wanted) const {
  const Op& grad = *op_.grad();
  const std::uint64_t kept = inputs_to_keep(wanted);
  std::vector<nb::handle> saved;
  const auto keep = [&](nb::handle tensor) -> nb::object {
    saved.push_back(tensor);
    return nb::ellipsis();
  };
  Items arguments(grad.inputs().size() + op_.attrs().size() + 1);
  for (std::size_t slot = 0; slot < grad.inputs().size(); ++slot) {
    const OpsmithTensorInfo& info = grad.inputs()[slot];
    const auto [role, forward] = op_.grad_inputs()[slot];
    if (role == kOpsmithForwardInput) {
      const nb::handle value = pending.arguments[forward];
      arguments.add((kept >> forward & 1U) != 0 ? map(info, value, keep)
                                                : map(info, value, outline_of));
    } else if (role == kOpsmithForwardOutput) {
      const nb::handle value = output_of(pending.result, forward);
      arguments.add(is_read(grad, slot, wanted) ? map(info, value, keep)
                                                : map(info, value, outline_of));
    } else if (has_lone_gradient_) {
      arguments.add(nb::none());
    } else if (forward_ == nullptr) {
      arguments.add(map(info, output_of(pending.result, forward), outline_of));
    } else {
      // This output may have been declined, but is like the input whose gradient it is.
      const Op& first = forward_->op_;
      const std::size_t like = grad_input_for(first, first.grad_outputs()[forward].forward);
      arguments.add(map(info, pending.arguments[like], outline_of));
    }
  }
  for (std::size_t i = 0; i < op_.attrs().size(); ++i) {
    const nb::handle value = pending.arguments[op_.inputs().size() + i];
    // The caller may change a list before the backward pass.
    nb::isinstance<nb::list>(value) ? arguments.add(nb::tuple(value)) : arguments.add(value);
  }
  arguments.add(nb::int_(static_cast<Index>(wanted)));
  if (!saved.empty()) ctx.attr(names().save_for_backward)(*tuple_of(saved));
  return arguments.tuple();
}

nb::object TorchOp::forward(nb::handle ctx, const nb::capsule& capsule,
                            const nb::args& /*inputs*/) const {
  Pending& pending = *static_cast<Pending*>(capsule.data());
  if (!pending.result.is_valid()) pending.result = pending.run(pending.arguments);

  const auto needs = nb::borrow<nb::tuple>(nb::getattr(ctx, names().needs_input_grad));
  std::uint64_t wanted = 0;
  int missing = -1;
  for (std::size_t slot = 0, next = 1; slot < op_.inputs().size(); ++slot) {
    each(op_.inputs()[slot], pending.arguments[slot], [&](nb::handle /*tensor*/) {
      if (!needs[next++].is(Py_True)) return;
      const std::optional<int> output = op_.gradient_slot(static_cast<int>(slot));
      output ? void(wanted |= std::uint64_t{1} << *output) : void(missing = static_cast<int>(slot));
    });
  }

  std::vector<nb::handle> flat;
  std::vector<nb::handle> constant;
  Items counts(op_.outputs().size());
  for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op_.outputs()[slot];
    counts.add(nb::int_(count_of(info, output_of(pending.result, slot))));
    each(info, output_of(pending.result, slot), [&](nb::handle item) {
      if (has_list_output_) flat.push_back(item);
      if (carries_no_gradient(info) && !item.is_none()) constant.push_back(item);
    });
  }
  if (!constant.empty()) ctx.attr(names().mark_non_differentiable)(*tuple_of(constant));
  if (op_.outputs().size() > 1 || has_list_output_) ctx.attr(names().set_materialize_grads)(false);
  // Without a gradient to give, the state is the input to blame.
  const nb::object state =
      missing >= 0 || wanted == 0 ? nb::int_(missing) : save(ctx, pending, wanted);
  nb::setattr(ctx, names().state, nb::make_tuple(state, counts.tuple(), needs.size()));
  if (has_list_output_ || op_.outputs().empty()) return tuple_of(flat);
  return pending.result;
}

nb::tuple TorchOp::backward(nb::handle ctx, const nb::args& gradients) const {
  const auto state = nb::borrow<nb::tuple>(nb::getattr(ctx, names().state));
  const auto size = nb::cast<std::size_t>(state[2]);
  Items found(size);
  const auto some =
      std::find_if(gradients.begin(), gradients.end(), [](nb::handle x) { return !x.is_none(); });
  if (some == gradients.end()) {
    for (std::size_t i = 0; i < size; ++i) found.add(nb::none());
    return found.tuple();
  }
  if (!nb::isinstance<nb::tuple>(state[0])) refuse_gradient(nb::cast<std::size_t>(state[0]));

  const auto planned = nb::borrow<nb::tuple>(state[0]);
  const auto counts = nb::borrow<nb::tuple>(state[1]);
  nb::object saved;
  std::size_t next_saved = 0;
  const auto restore = [&](nb::handle item) -> nb::object {
    if (!item.is(Py_Ellipsis)) return nb::borrow(item);
    // Read once only, as checkpointing requires.
    if (!saved.is_valid()) saved = nb::getattr(ctx, names().saved_tensors);
    return saved[next_saved++];
  };
  const Op& grad = *op_.grad();
  Items arguments(planned.size());
  for (std::size_t slot = 0; slot < grad.inputs().size(); ++slot) {
    const auto [role, forward] = op_.grad_inputs()[slot];
    if (role != kOpsmithOutputGradient) {
      arguments.add(map(grad.inputs()[slot], planned[slot], restore));
      continue;
    }
    std::size_t next = 0;
    for (int earlier = 0; earlier < forward; ++earlier)
      next += nb::cast<std::size_t>(counts[earlier]);
    const std::size_t end = next + nb::cast<std::size_t>(counts[forward]);
    arguments.add(map(grad.inputs()[slot], planned[slot], [&](nb::handle outline) {
      const nb::handle given = next < end ? nb::handle(gradients[next++]) : nb::handle(Py_None);
      return given.is_none() ? zeros_like(outline, *some) : nb::borrow(given);
    }));
  }
  for (std::size_t i = grad.inputs().size(); i < planned.size(); ++i) arguments.add(planned[i]);

  const nb::object results = grad_->call(arguments.tuple());
  found.add(nb::none());
  for (int slot = 0; slot < std::ssize(op_.inputs()); ++slot) {
    const OpsmithTensorInfo& info = op_.inputs()[slot];
    const std::optional<int> output = op_.gradient_slot(slot);
    const nb::handle value = output ? grad_->output_of(results, *output) : nb::handle(Py_None);
    const std::size_t count = count_of(info, planned[grad_input_for(op_, slot)]);
    if (value.is_none() || count_of(info, value) != count) {
      for (std::size_t i = 0; i < count; ++i) found.add(nb::none());
    } else {
      each(info, value, [&](nb::handle item) { found.add(item); });
    }
  }
  return found.tuple();
}

void TorchOp::refuse_gradient(std::size_t input) const {
  if (op_.grad() != nullptr) {
    const OpsmithTensorInfo& info = op_.inputs().at(input);
    op_.refuse(info.where, "there is no gradient for ", info.name, ", which the spec maps to ",
               "`none`; pass ", info.name, ".detach(), or give it a formula in `grad`");
  }
  const char* where = op_.entry().where;
  if (forward_ == nullptr) {
    op_.refuse(where, "there is no gradient; give the spec a `formula`, a `grad` or a ",
               "`grad_kernel`, or detach the inputs");
  }
  if (forward_->forward_ != nullptr) {
    forward_->forward_->op_.refuse(where, "there is no third derivative");
  }
  forward_->op_.refuse(where, "there is no second derivative; give the spec `grad_order: 2`");
}

}  // namespace opsmith::python
