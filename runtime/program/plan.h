// A program made ready for feeds of certain shapes, and for certain fetches.
#pragma once

#include "program/lod_tensor.h"
#include "program/steps.h"
#include "program/store.h"

namespace opsmith {

struct Feed {
  int variable;          // Its index in the program.
  OpsmithTensor tensor;  // Of any layout.
  bool writable;         // Whether a write to `tensor` reaches the caller.
  const LoD* lod = nullptr;
};

// The feeds, and after them one for each level of their LoDs, which is how plans take them.
std::span<const Feed> with_offsets(const Program& program, std::span<const Feed> feeds,
                                   Arena& arena);

// What a run gives for a fetch, besides what it writes to the caller's memory.
struct Fetched {
  Tensor tensor;  // If its shape depends on data.
  LoD lod;
};

// All names, shapes, kernels and offsets are settled, so a run only sets pointers and launches. The
// exception is an op whose shapes depend on data.
class Plan {
 public:
  // `schedule` must be of this program, and for these feeds, which must fit their variables.
  Plan(std::shared_ptr<const Schedule> schedule, const Program& program,
       std::span<const Feed> feeds, Place place);

  const std::shared_ptr<const Schedule>& schedule() const { return schedule_; }

  // Whether it is for the dtypes and shapes of these feeds.
  bool fits(std::span<const Feed> feeds) const;

  // The dtype and shape of a fetch. Its size is OPSMITH_UNKNOWN if that depends on data.
  const OpsmithTensor& result(std::size_t fetch) const { return results_[fetch].cell->type; }

  // What its temporaries need, all together, but for those that pass through loops or whose shapes
  // depend on data.
  Index workspace_bytes() const { return workspace_bytes_; }
  std::size_t step_count() const { return blocks_.front().size(); }

  // One run at a time, always on the same store. `results` has dense memory on the host for each
  // fetch of known size. It returns nothing if all are of known size and have no LoD.
  std::vector<Fetched> run(std::span<const Feed> feeds, std::span<void* const> results,
                           void* workspace, Store& store, const DeviceContext& context,
                           const RunOptions& options);

 private:
  friend class Planner;

  struct Input {
    std::string name;
    Cell* cell;
  };

  struct Result {
    Cell* cell;
    bool direct;  // Its op writes straight to the caller's memory.
  };

  struct State {
    const VarInfo* info;
    Cell* cell;
    bool advances;
    const Variable* variable = nullptr;
  };

  void check_updated(std::span<const Feed> feeds, std::size_t index) const;
  void bind_memory(std::span<void* const> results, void* workspace, Store& store);
  std::vector<Fetched> collect(std::span<void* const> results, const DeviceContext& context) const;

  std::shared_ptr<const Schedule> schedule_;
  Arena arena_;
  std::deque<std::vector<Step>> blocks_;  // The first is the whole; the rest are bodies of loops.
  std::deque<Cell> all_cells_;
  std::vector<Cell*> cells_;      // By variable; null for most.
  std::vector<Cell*> transient_;  // Those that may own memory during a run, and never after it.
  std::vector<Input> inputs_;
  std::vector<Result> results_;
  std::vector<State> states_;
  std::vector<std::pair<void**, Index>> offsets_;  // Into the workspace.
  void* workspace_ = nullptr;
  Index workspace_bytes_ = 0;
};

}  // namespace opsmith
