// Runs a plan. planner.cc makes one.
#include "program/plan.h"

#include <algorithm>
#include <cstring>

#include "core/fault.h"

namespace opsmith {

void blame(const OperatorBase& op, const CheckError& error) {
  fail(error.what(), "\n  in ", op.debug_string());
}

void Plan::Binding::move_to(void* memory) {
  if (memory == data) return;
  data = memory;
  for (void** use : uses) *use = memory;
}

bool Plan::matches(const Program& program, std::span<const Feed> feeds,
                   std::span<const int> fetches) const {
  const auto same = [](const Feed& feed, const Input& input) {
    return feed.variable == input.variable && feed.tensor.dtype == input.tensor.dtype &&
           shape_of(feed.tensor) == shape_of(input.tensor);
  };
  return program_id_ == program.id() && program_version_ == program.version() &&
         std::ranges::equal(feeds, inputs_, same) &&
         std::ranges::equal(fetches, results_, {}, {}, &Result::variable);
}

void Plan::check_updated(std::span<const Feed> feeds, std::size_t index) const {
  const std::string& name = inputs_[index].name;
  enforce(feeds[index].writable && !may_overlap_itself(feeds[index].tensor), "the feed for '", name,
          "' is updated in place, so it must be a writable array that needs no conversion and "
          "whose elements share no memory");
  for (std::size_t other = 0; other < feeds.size(); ++other) {
    enforce(other == index || !may_overlap(feeds[index].tensor, feeds[other].tensor),
            "the feed for '", name, "' is updated in place, but overlaps that for '",
            inputs_[other].name, "'");
  }
}

void Plan::bind_memory(std::span<void* const> results, void* workspace, Store& store) {
  for (State& state : states_) {
    if (state.variable != nullptr &&
        state.variable->get<Tensor>().view().data == state.binding->data) {
      continue;
    }
    state.variable = &store.load(state.info);
    state.held = state.variable->get<Tensor>();
    state.binding->move_to(state.held.view().data);
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (!results_[i].copied) results_[i].binding->move_to(results[i]);
  }
  if (workspace == workspace_) return;
  workspace_ = workspace;
  for (const auto& [use, offset] : offsets_) *use = static_cast<char*>(workspace) + offset;
}

void Plan::launch_all(const DeviceContext& context) const {
  const DeviceContext fixed(context.place(), context.threads());
  for (const Step& step : steps_) {
    try {
      step.call.launch(*step.kernel, fixed);
    } catch (const CheckError& error) {
      blame(*step.op, error);
    }
  }
}

void Plan::run(std::span<const Feed> feeds, std::span<void* const> results, void* workspace,
               Store& store, const DeviceContext& context) {
  std::vector<std::pair<std::size_t, Tensor>> dense_copies;
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    if (inputs_[i].binding == nullptr) continue;
    if (inputs_[i].updated) check_updated(feeds, i);
    OpsmithTensor tensor = feeds[i].tensor;
    if (tensor.strides != nullptr) {
      tensor = dense_copies.emplace_back(i, Tensor::copy_of(tensor)).second.view();
    }
    inputs_[i].binding->move_to(tensor.data);
  }
  bind_memory(results, workspace, store);
  launch_all(context);

  for (const auto& [index, copy] : dense_copies) {
    if (!inputs_[index].updated) continue;
    FaultLog faults;
    copy_elements(context.raw(&faults), copy.view(), feeds[index].tensor);
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    if (result.copied) std::memcpy(results[i], result.binding->data, bytes_of(result.tensor));
  }
  for (const State& state : states_) {
    if (state.info.kind == VarKind::kRandom) ++static_cast<std::uint64_t*>(state.binding->data)[1];
  }
}

}  // namespace opsmith
