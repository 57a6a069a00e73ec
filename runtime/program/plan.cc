// Runs a plan. planner.cc makes one.
#include "program/plan.h"

#include <algorithm>

#include "core/fault.h"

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

Tensor to_host(const OpsmithTensor& view, const DeviceContext& context) {
  Tensor tensor(dtype_of(view), shape_of(view));
  copy_to_host(view, tensor.view().data, context);
  return tensor;
}

std::vector<Index> read_offsets(const OpsmithTensor& view, const DeviceContext& context) {
  const Tensor offsets = to_host(view, context);
  if (offsets.dtype() == DType::kInt32) {
    return {offsets.values<std::int32_t>().begin(), offsets.values<std::int32_t>().end()};
  }
  return {offsets.values<Index>().begin(), offsets.values<Index>().end()};
}

}  // namespace

std::span<const Feed> with_offsets(const Program& program, std::span<const Feed> feeds,
                                   Arena& arena) {
  std::size_t count = feeds.size();
  for (const Feed& feed : feeds) {
    const VarInfo& info = program.variables()[feed.variable];
    const std::size_t levels = feed.lod == nullptr ? 0 : feed.lod->size();
    enforce(levels == info.lod.size() || info.kind != VarKind::kData, "'", info.name,
            "' is declared with lod_level=", info.lod.size(), ", but its feed has ", levels,
            " levels of offsets", levels == 0 ? "; feed a LoDTensor, or a list of arrays" : "");
    if (info.kind == VarKind::kData) count += levels;
  }
  if (count == feeds.size()) return feeds;
  const std::span<Feed> all = arena.allocate<Feed>(count);
  auto next = std::ranges::copy(feeds, all.begin()).out;
  for (const Feed& feed : feeds) {
    const VarInfo& info = program.variables()[feed.variable];
    for (std::size_t level = 0; level < info.lod.size() && info.kind == VarKind::kData; ++level) {
      const std::vector<Index>& offsets = (*feed.lod)[level];
      const Index size = std::ssize(offsets);
      *next++ = {program.index(info.lod[level]),
                 {const_cast<Index*>(offsets.data()),  // NOLINT(*-const-cast): it is not writable.
                  arena.copy(&size, 1), nullptr, size, 1, kOpsmithInt64},
                 /*writable=*/false};
    }
  }
  return all;
}

bool Plan::fits(std::span<const Feed> feeds) const {
  return std::ranges::equal(feeds, inputs_, [](const Feed& feed, const Input& input) {
    return feed.tensor.dtype == input.cell->type.dtype &&
           shape_of(feed.tensor) == shape_of(input.cell->type);
  });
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
        state.variable->get<Tensor>().view().data == state.cell->value.view.data) {
      continue;
    }
    state.variable = &store.load(*state.info);
    // Holding it keeps the memory from being reused for a tensor of another shape.
    state.cell->value = Value::of(state.variable->get<Tensor>());
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (results_[i].direct) results_[i].cell->value.view.data = results[i];
  }
  if (workspace == workspace_) return;
  workspace_ = workspace;
  for (const auto& [use, offset] : offsets_) *use = static_cast<char*>(workspace) + offset;
}

std::vector<Fetched> Plan::collect(std::span<void* const> results,
                                   const DeviceContext& context) const {
  std::vector<Fetched> fetched;
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Cell& cell = *results_[i].cell;
    const bool known = cell.type.size != OPSMITH_UNKNOWN;
    if (known && !results_[i].direct) copy_to_host(cell.value.view, results[i], context);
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
  std::vector<std::pair<std::size_t, Tensor>> dense_copies;
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Schedule::Use& use = schedule_->uses[feeds[i].variable];
    if (use.need != Need::kData) continue;
    if (use.updated) check_updated(feeds, i);
    OpsmithTensor tensor = feeds[i].tensor;
    if (tensor.strides != nullptr) {
      tensor = dense_copies.emplace_back(i, Tensor::copy_of(tensor)).second.view();
    }
    inputs_[i].cell->value.view.data = tensor.data;
  }
  bind_memory(results, workspace, store);
  run_steps(blocks_.front(), schedule_, cells_, DeviceContext(context.place(), context.threads()),
            options);

  for (const auto& [index, copy] : dense_copies) {
    if (!schedule_->uses[feeds[index].variable].updated) continue;
    FaultLog faults;
    copy_elements(context.raw(&faults), copy.view(), feeds[index].tensor);
  }
  std::vector<Fetched> fetched = collect(results, context);
  for (const State& state : states_) {
    if (state.advances) advance_counter(state.cell->value.view, context);
  }
  return fetched;
}

}  // namespace opsmith
