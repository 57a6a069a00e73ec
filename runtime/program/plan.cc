// Runs a plan. planner.cc makes one.
#include "program/plan.h"

#include <algorithm>
#include <array>

namespace opsmith {
namespace {

// Frees what a run allocated, however it ends.
class Cleanup {
 public:
  explicit Cleanup(std::span<Cell* const> cells) : cells_(cells) {}
  Cleanup(const Cleanup&) = delete;
  ~Cleanup() {
    for (Cell* cell : cells_) cell->clear();
  }

 private:
  std::span<Cell* const> cells_;
};

std::vector<Index> read_offsets(const OpsmithTensor& view, const DeviceContext& context) {
  const Tensor offsets = to_host(view, context);
  if (offsets.dtype() == DType::kInt32) {
    return {offsets.values<std::int32_t>().begin(), offsets.values<std::int32_t>().end()};
  }
  return {offsets.values<Index>().begin(), offsets.values<Index>().end()};
}

}  // namespace

void Plan::moved() const {
  if (replay_) replay_->forget();
}

void Plan::bind_constants(const DeviceContext& context) {
  const auto upload = [&](Value& uploaded, const Tensor& host) {
    if (!uploaded.owner) uploaded = Value::of(Tensor::copy_of(host.view(), context));
    return uploaded.view.data;
  };
  for (const Schedule::Given& given : schedule_->given) {
    if (given.info.persistent() || schedule_->uses[given.variable].need != Need::kData) continue;
    const Tensor& value = given.info.initializer->value;
    cells_[given.variable]->value.view.data =
        context.is_cuda() ? upload(given.uploaded, value) : value.view().data;
  }
  if (context.is_cuda() && std::ranges::any_of(states_, &State::advances)) {
    upload(schedule_->counter_step, Tensor::from<Index>({2}, {0, 1}));
  }
  has_constants_ = true;
}

void Plan::bind_memory(std::span<void* const> results, void* workspace, Store& store) {
  for (State& state : states_) {
    if (state.variable != nullptr &&
        state.variable->get<Tensor>().view().data == state.cell->value.view.data) {
      continue;
    }
    state.variable = &store.load(*state.info);
    // Holding it keeps the memory from being reused for a tensor of another shape.
    state.cell->value = Value::of(state.variable->get<Tensor>());
    moved();
  }
  if (workspace != workspace_) {
    workspace_ = workspace;
    for (const auto& [use, offset] : offsets_) *use = at(offset);
    moved();
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    Result& result = results_[i];
    if (result.cell->type.size == OPSMITH_UNKNOWN) continue;
    result.target = result.stage == kNowhere ? results[i] : at(result.stage);
    if (result.direct) result.cell->value.view.data = result.target;
  }
}

// All that a CUDA graph holds.
void Plan::launch(const DeviceContext& context, const RunOptions& options) const {
  run_steps(blocks_.front(), schedule_, cells_, context, options);
  for (const Result& result : results_) {
    if (result.direct || result.target == nullptr) continue;
    const OpsmithTensor& value = result.cell->value.view;
    context.copy_bytes(result.target, value.data, bytes_of(value));
  }
  for (const State& state : states_) {
    if (!state.advances) continue;
    advance_counter(state.cell->value.view, schedule_->counter_step.view, context);
  }
}

// Each download waits for the device, so small results come together.
void Plan::download(std::span<void* const> results, const DeviceContext& context) const {
  const Index bytes = workspace_bytes_ - results_begin_;
  if (bytes == 0) return context.synchronize();
  std::array<char, 16384> together;
  const bool small = bytes <= std::ssize(together);
  if (small) context.download(together.data(), at(results_begin_), bytes);
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    if (result.target == nullptr) continue;
    const Index size = bytes_of(result.cell->type);
    if (small) {
      DeviceContext().copy_bytes(results[i], &together[result.stage - results_begin_], size);
    } else {
      context.download(results[i], result.target, size);
    }
  }
}

std::vector<Fetched> Plan::collect(const DeviceContext& context) const {
  std::vector<Fetched> fetched;
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Cell& cell = *results_[i].cell;
    const bool known = cell.type.size != OPSMITH_UNKNOWN;
    if (known && schedule_->lods[i].empty()) continue;
    fetched.resize(results_.size());
    if (!known) fetched[i].tensor = to_host(cell.value.view, context);
    for (const int offsets : schedule_->lods[i]) {
      fetched[i].lod.push_back(read_offsets(cells_[offsets]->value.view, context));
    }
  }
  return fetched;
}

std::vector<Fetched> Plan::run(std::span<const Feed> feeds, std::span<void* const> results,
                               void* workspace, Store& store, const DeviceContext& context,
                               const RunOptions& options) {
  const Cleanup cleanup(transient_);
  if (!has_constants_) bind_constants(context);
  bind_memory(results, workspace, store);
  std::vector<Value> copies;
  bind_feeds(feeds, copies, context);
  if (!context.is_cuda()) {
    launch(DeviceContext(context.place(), context.threads()), options);
  } else if (!replay_ || options.profile != nullptr) {
    launch(context, options);
  } else {
    replay_->run(context, [&](const DeviceContext& on) {
      // What is allocated during a recording must be freed during it.
      const Cleanup inner(transient_);
      launch(on, options);
    });
  }
  return_updates(feeds, context);
  if (context.is_cuda()) download(results, context);
  return collect(context);
}

}  // namespace opsmith
