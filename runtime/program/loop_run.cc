// What a loop does with its values from one step to the next.
#include <algorithm>

#include "program/loop_op.h"

namespace opsmith {
namespace {

// `type` is that of one step, for when there is none to go by. Its unknown dims then become 0.
Value stack(std::vector<Value>& steps, OpsmithTensor type, const LoopOp& loop, std::size_t output,
            const DeviceContext& context) {
  if (loop.reverse()) std::ranges::reverse(steps);
  Arena arena;
  Index* dims = arena.copy(type.shape, type.rank);
  std::replace(dims, dims + type.rank, OPSMITH_UNKNOWN, Index{0});
  type.shape = dims;
  Value whole = Value::allocate(
      stacked_type(std::ssize(steps), steps.empty() ? type : steps[0].view, arena), context);
  for (Index i = 0; i < std::ssize(steps); ++i) {
    const OpsmithTensor target = whole.step(i).view;
    if (!may_match(steps[i].view, target)) {
      loop.op().refuse(loop.op().entry().where, "the step output '", loop.step_output(output),
                       "' has the shape ", shape_of(target), " in one step, but ",
                       shape_of(steps[i].view), " in another");
    }
    context.copy_bytes(target.data, steps[i].view.data, bytes_of(target));
    steps[i] = {};
  }
  return whole;
}

}  // namespace

void LoopRun::run(const LoopOp& loop, const Step& step, const DeviceContext& context) {
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    steps = loop.merge_steps(steps, i, sequences[i].view);
  }
  const bool counted = loop.kind() != LoopOp::Kind::kWhile;
  const bool reverse = loop.reverse();
  const auto goes_on = [&](Index iteration) {
    if (counted) return iteration < steps;
    loop.check_condition(condition.view);
    return read_flag(condition.view, context);
  };
  std::vector<std::vector<Value>> outputs(stacked.size());
  std::vector<Value> arguments;
  std::vector<Value> results;
  Index iteration = 0;
  for (; goes_on(iteration); ++iteration) {
    arguments.clear();
    results.clear();
    for (const Value& sequence : sequences) {
      arguments.push_back(sequence.step(reverse ? steps - 1 - iteration : iteration));
    }
    arguments.insert(arguments.end(), memories.begin(), memories.end());
    step(iteration, arguments, results);
    auto result = results.begin();
    for (std::size_t i = 0; i < memories.size(); ++i, ++result) {
      if (memories[i].view.dtype == kSkipped) continue;
      loop.check_memory(i, memories[i].view, result->view);
      memories[i] = std::move(*result);
    }
    for (std::size_t i = 0; i < stacked.size(); ++i, ++result) {
      if (stacked[i].view.dtype != kSkipped) outputs[i].push_back(std::move(*result));
    }
    if (!counted) condition = std::move(*result);
  }
  steps = iteration;
  for (std::size_t i = 0; i < stacked.size(); ++i) {
    if (stacked[i].view.dtype == kSkipped) continue;
    const bool gradient = loop.kind() == LoopOp::Kind::kGradient;
    const OpsmithTensor type = gradient ? step_type(sequences[i].view) : stacked[i].view;
    stacked[i] = stack(outputs[i], type, loop, i, context);
  }
}

}  // namespace opsmith
