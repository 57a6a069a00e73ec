// A program made ready for feeds of certain shapes, and for certain fetches.
#pragma once

#include "program/lod_tensor.h"
#include "program/replay.h"
#include "program/steps.h"
#include "program/store.h"

namespace opsmith {

struct Feed {
  int variable;          // Its index in the program.
  OpsmithTensor tensor;  // Of any layout.
  bool writable;         // Whether a write to `tensor` reaches the caller.
  const LoD* lod = nullptr;
  const Tensor* on_device = nullptr;  // What `tensor` views, if that is in GPU memory.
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

  // Null unless it runs on CUDA and never waits for the device.
  const std::shared_ptr<Replay>& replay() const { return replay_; }

  // Whether it is for the dtypes, shapes and devices of these feeds.
  bool fits(std::span<const Feed> feeds) const;

  // The dtype and shape of a fetch. Its size is OPSMITH_UNKNOWN if that depends on data.
  const OpsmithTensor& result(std::size_t fetch) const { return results_[fetch].cell->type; }

  // What its temporaries need, all together, but for those that pass through loops or whose shapes
  // depend on data.
  Index workspace_bytes() const { return workspace_bytes_; }
  std::size_t step_count() const { return blocks_.front().size(); }

  // One run at a time, always on the same store and context. `results` has dense memory on the host
  // for each fetch of known size. It returns nothing if all are of known size and have no LoD.
  std::vector<Fetched> run(std::span<const Feed> feeds, std::span<void* const> results,
                           void* workspace, Store& store, const DeviceContext& context,
                           const RunOptions& options);

 private:
  friend class Planner;

  static constexpr Index kNowhere = -1;

  // On CUDA, most feeds and results have a place of their own in the workspace, their `stage`. A
  // graph then finds them at the same address each time.
  struct Input {
    std::string name;
    Cell* cell;
    bool on_device;
    Index stage = kNowhere;
    bool moves = false;  // It has been at two addresses on the device, and is staged from now on.
  };

  struct Result {
    Cell* cell;
    bool direct;  // Its op writes straight to `target`.
    Index stage = kNowhere;
    void* target = nullptr;  // The stage, or else the caller's memory. Null if its size is unknown.
  };

  struct State {
    const VarInfo* info;
    Cell* cell;
    bool advances;
    const Variable* variable = nullptr;
  };

  // In plan_feeds.cc. `copies` holds the dense copies of the feeds that need them.
  void check_feed(std::span<const Feed> feeds, std::size_t index, Place place) const;
  void* place_feed(const Feed& feed, Input& input, std::vector<Value>& copies,
                   const DeviceContext& context);
  void bind_feeds(std::span<const Feed> feeds, std::vector<Value>& copies,
                  const DeviceContext& context);
  void return_updates(std::span<const Feed> feeds, const DeviceContext& context) const;

  void moved() const;
  void* at(Index offset) const { return static_cast<char*>(workspace_) + offset; }
  void bind_constants(const DeviceContext& context);
  void bind_memory(std::span<void* const> results, void* workspace, Store& store);
  void launch(const DeviceContext& context, const RunOptions& options) const;
  void download(std::span<void* const> results, const DeviceContext& context) const;
  std::vector<Fetched> collect(const DeviceContext& context) const;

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
  Index results_begin_ = 0;  // Their stages are together, from here to the end.
  bool has_constants_ = false;
  std::shared_ptr<Replay> replay_;
};

}  // namespace opsmith
