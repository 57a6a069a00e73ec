#include "program/executor.h"

#include <algorithm>

namespace opsmith {

std::vector<Tensor> Executor::run(const Program& program, const std::map<std::string, Tensor>& feed,
                                  const Names& fetch) {
  std::vector<Feed> feeds;
  for (const auto& [name, tensor] : feed) {
    enforce(tensor.defined(), "the feed for '", name, "' holds no tensor");
    feeds.push_back({program.index(name), tensor.view(), !tensor.read_only()});
  }
  std::vector<int> fetches;
  for (const std::string& name : fetch) fetches.push_back(program.index(name));
  const std::shared_ptr<Plan> plan = prepare(program, feeds, fetches);
  std::vector<Tensor> results;
  std::vector<void*> memory;
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    const OpsmithTensor& result = plan->result(i);
    memory.push_back(results.emplace_back(dtype_of(result), shape_of(result)).view().data);
  }
  run(*plan, feeds, memory);
  return results;
}

std::shared_ptr<Plan> Executor::prepare(const Program& program, std::span<const Feed> feeds,
                                        std::span<const int> fetches) {
  const std::lock_guard lock(plans_mutex_);
  const auto found = std::ranges::find_if(
      plans_, [&](const auto& plan) { return plan->matches(program, feeds, fetches); });
  if (found != plans_.end()) {
    std::rotate(plans_.begin(), found, found + 1);
  } else {
    std::erase_if(plans_, [&](const auto& plan) { return plan->outdated_by(program); });
    plans_.insert(plans_.begin(),
                  std::make_shared<Plan>(program, feeds, fetches, context_.place()));
    if (plans_.size() > kMaxPlans) plans_.pop_back();
  }
  return plans_.front();
}

void Executor::run(Plan& plan, std::span<const Feed> feeds, std::span<void* const> results) {
  const std::lock_guard lock(run_mutex_);
  if (plan.workspace_bytes() > workspace_bytes_) {
    // Freed first, so that the old and the new are never held together.
    workspace_.reset();
    workspace_bytes_ = 0;
    workspace_.reset(memory::allocate(plan.workspace_bytes()));
    workspace_bytes_ = plan.workspace_bytes();
  }
  plan.run(feeds, results, workspace_.get(), store_, context_);
}

Tensor Executor::get(const VarInfo& variable) {
  const std::lock_guard lock(run_mutex_);
  return store_.load(variable).get<Tensor>().clone();
}

void Executor::set(const VarInfo& variable, const OpsmithTensor& value) {
  const std::lock_guard lock(run_mutex_);
  store_.set(variable, value);
}

}  // namespace opsmith
