// The steps of a plan, and what runs them.
#pragma once

#include "program/profile.h"
#include "program/schedule.h"

namespace opsmith {

// Where a run finds a variable whose memory or shape is not fixed in the plan.
struct Cell {
  Value value;
  OpsmithTensor type;  // Its dims are unknown if they depend on data.

  void clear() { value = {type}; }
};

struct Step {
  enum class Kind : char {
    kLaunch,  // Of `call`, which is complete but for `patches`.
    kShare,   // The output is the input's memory in another shape.
    kLate,    // Its shapes depend on data, so it is inferred each time.
    kLoop,
  };

  // An argument of `call`, and where its data is.
  struct Patch {
    void** use;
    const Cell* cell;
  };

  Kind kind;
  const Schedule::Node* node;
  Call call;
  const OpsmithKernel* kernel = nullptr;
  std::span<int> made{};  // The outputs that get new memory each time; or what a loop saves.
  std::span<Patch> patches{};
  std::span<int> dying{};  // The variables whose memory it frees.
  const std::vector<Step>* body = nullptr;
};

struct RunOptions {
  Profile* profile = nullptr;
  // Called now and then from a while_loop that is taking long. It may throw, to end the run.
  std::function<void()> poll{};
};

// `cells` is by variable.
void run_steps(const std::vector<Step>& steps, const std::shared_ptr<const Schedule>& schedule,
               std::span<Cell* const> cells, const DeviceContext& context,
               const RunOptions& options);

// Throws the error again, with the operator that it came from.
[[noreturn]] void blame(const LeafOp& op, const CheckError& error);

}  // namespace opsmith
