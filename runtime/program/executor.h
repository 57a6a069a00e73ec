// Runs programs, and keeps their parameters.
#pragma once

#include <mutex>

#include "program/plan.h"

namespace opsmith {

// Safe from any thread. Its runs take turns, since they share parameters and one workspace.
class Executor {
 public:
  // When there are more, the plan that has waited longest goes.
  static constexpr std::size_t kMaxPlans = 64;

  // Each keeps the memory of its loops and kernels, so when there are more, the stalest goes.
  static constexpr std::size_t kMaxGraphs = 8;

  // On CUDA, its runs go to the stream that `DeviceContext(place)` has now.
  explicit Executor(Place place = {}) : context_(place), store_(context_) {}

  Place place() const { return context_.place(); }

  // How many of its runs were one launch of a CUDA graph.
  Index replayed_runs() const { return replayed_runs_; }

  // Runs the ops that the fetches need, and all that update a persistent variable or a feed. Each
  // result is a new tensor on the host, which holds the variable as it is when the run ends.
  std::vector<LoDTensor> run(const Program& program, const std::map<std::string, LoDTensor>& feed,
                             const Names& fetch, const RunOptions& options = {});

  template <std::same_as<Tensor> Plain>
  std::vector<LoDTensor> run(const Program& program, const std::map<std::string, Plain>& feed,
                             const Names& fetch, const RunOptions& options = {}) {
    return run(program, std::map<std::string, LoDTensor>(feed.begin(), feed.end()), fetch, options);
  }

  // The two halves of that, for a caller that has its own memory for the results. Both take the
  // feeds as `with_offsets` gives them.
  std::shared_ptr<Plan> prepare(const Program& program, std::span<const Feed> feeds,
                                std::span<const int> fetches);
  std::vector<Fetched> run(Plan& plan, std::span<const Feed> feeds, std::span<void* const> results,
                           const RunOptions& options = {});

  // These copy the value of a parameter or state, to and from the host.
  Tensor get(const VarInfo& variable);
  void set(const VarInfo& variable, const OpsmithTensor& value);

  // No other thread runs, gets or sets while the lock is held.
  std::unique_lock<std::recursive_mutex> pause() { return std::unique_lock(run_mutex_); }

  // Holds the shared variables. It is not for use while another thread uses the executor.
  Scope& scope() { return store_.root(); }

 private:
  void limit_graphs(const std::shared_ptr<Replay>& newest);

  DeviceContext context_;
  std::mutex plans_mutex_;
  std::vector<std::shared_ptr<Plan>> plans_;  // The last used comes first.
  std::recursive_mutex run_mutex_;            // Guards the rest, and all that a run changes.
  bool running_ = false;
  std::atomic<Index> replayed_runs_ = 0;
  Store store_;
  std::deque<std::weak_ptr<Replay>> recorded_;
  std::shared_ptr<void> workspace_;
  Index workspace_bytes_ = 0;
};

}  // namespace opsmith
