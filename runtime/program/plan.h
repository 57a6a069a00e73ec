// A program made ready for feeds of certain shapes, and for certain fetches.
#pragma once

#include "program/program.h"
#include "program/store.h"

namespace opsmith {

struct Feed {
  int variable;          // Its index in the program.
  OpsmithTensor tensor;  // Of any layout.
  bool writable;         // Whether a write to `tensor` reaches the caller.
};

// All names, shapes, kernels and offsets are settled, so a run only sets pointers and launches.
// It does not refer to its program, which may change or be destroyed.
class Plan {
 public:
  Plan(const Program& program, std::span<const Feed> feeds, std::span<const int> fetches,
       Place place);

  bool matches(const Program& program, std::span<const Feed> feeds,
               std::span<const int> fetches) const;

  // Whether it was made for this program before its last change.
  bool outdated_by(const Program& program) const {
    return program_id_ == program.id() && program_version_ != program.version();
  }

  // The dtype and shape of a fetch.
  const OpsmithTensor& result(std::size_t fetch) const { return results_[fetch].tensor; }

  // What its temporaries need, all together.
  Index workspace_bytes() const { return workspace_bytes_; }
  std::size_t step_count() const { return steps_.size(); }

  // One run at a time, always on the same store. `results` has dense memory for each fetch.
  void run(std::span<const Feed> feeds, std::span<void* const> results, void* workspace,
           Store& store, const DeviceContext& context);

 private:
  friend class Planner;

  // The memory of a variable that is not in the workspace, which may move between runs.
  struct Binding {
    void* data = nullptr;
    std::vector<void**> uses;

    void move_to(void* memory);
  };

  struct Step {
    Call call;
    const OpsmithKernel* kernel;
    const OperatorWithKernel* op;
  };

  struct Input {
    int variable;
    std::string name;
    OpsmithTensor tensor;
    Binding* binding = nullptr;  // Null if its data is not needed.
    bool updated = false;
  };

  struct Result {
    int variable;
    OpsmithTensor tensor;
    Binding* binding;
    bool copied;  // If not, its op writes straight to the caller's memory.
  };

  struct State {
    VarInfo info;
    Binding* binding;
    const Variable* variable = nullptr;
    Tensor held{};  // Keeps the bound memory from being reused for a tensor of another shape.
  };

  void check_updated(std::span<const Feed> feeds, std::size_t index) const;
  void bind_memory(std::span<void* const> results, void* workspace, Store& store);
  void launch_all(const DeviceContext& context) const;

  std::uint64_t program_id_;
  std::uint64_t program_version_;
  Operators ops_;
  Arena arena_;
  std::vector<Step> steps_;
  std::deque<Binding> bindings_;
  std::vector<Input> inputs_;
  std::vector<Result> results_;
  std::vector<State> states_;
  std::vector<Tensor> constants_;
  std::vector<std::pair<void**, Index>> offsets_;  // Into the workspace.
  void* workspace_ = nullptr;
  Index workspace_bytes_ = 0;
};

// Throws the error again, with the operator that it came from.
[[noreturn]] void blame(const OperatorBase& op, const CheckError& error);

}  // namespace opsmith
