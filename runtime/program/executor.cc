#include "program/executor.h"

#include <algorithm>

namespace opsmith {

std::vector<LoDTensor> Executor::run(const Program& program,
                                     const std::map<std::string, LoDTensor>& feed,
                                     const Names& fetch, const RunOptions& options) {
  std::vector<Feed> given;
  for (const auto& [name, tensor] : feed) {
    enforce(tensor.defined(), "the feed for '", name, "' holds no tensor");
    given.push_back({program.index(name), tensor.view(), !tensor.read_only(), &tensor.lod(),
                     tensor.place().is_cuda() ? &tensor : nullptr});
  }
  Arena arena;
  const std::span<const Feed> feeds = with_offsets(program, given, arena);
  std::vector<int> fetches;
  for (const std::string& name : fetch) fetches.push_back(program.index(name));
  const std::shared_ptr<Plan> plan = prepare(program, feeds, fetches);
  std::vector<LoDTensor> results(fetches.size());
  std::vector<void*> memory;
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    const OpsmithTensor& result = plan->result(i);
    if (result.size != OPSMITH_UNKNOWN) results[i] = Tensor(dtype_of(result), shape_of(result));
    memory.push_back(results[i].view().data);
  }
  std::vector<Fetched> fetched = run(*plan, feeds, memory, options);
  for (std::size_t i = 0; i < fetched.size(); ++i) {
    const Tensor& known = results[i];
    results[i] = {known.defined() ? known : fetched[i].tensor, std::move(fetched[i].lod)};
  }
  return results;
}

std::shared_ptr<Plan> Executor::prepare(const Program& program, std::span<const Feed> feeds,
                                        std::span<const int> fetches) {
  const std::lock_guard lock(plans_mutex_);
  const auto serves = [&](const Schedule& schedule) {
    return schedule.program_id == program.id() && schedule.program_version == program.version() &&
           std::ranges::equal(feeds, schedule.fed, {}, &Feed::variable) &&
           std::ranges::equal(fetches, schedule.fetches);
  };
  const auto alike =
      std::ranges::find_if(plans_, [&](const auto& plan) { return serves(*plan->schedule()); });
  const auto found = std::find_if(alike, plans_.end(), [&](const auto& plan) {
    return plan->schedule() == (*alike)->schedule() && plan->fits(feeds);
  });
  if (found != plans_.end()) {
    std::rotate(plans_.begin(), found, found + 1);
    return plans_.front();
  }
  for (const Feed& feed : feeds) {
    const VarInfo& info = program.variables()[feed.variable];
    if (info.kind == VarKind::kData) info.check_fits(feed.tensor, "the feed");
  }
  std::shared_ptr<const Schedule> schedule;
  if (alike != plans_.end()) {
    schedule = (*alike)->schedule();
  } else {
    std::erase_if(plans_, [&](const auto& plan) {
      const Schedule& old = *plan->schedule();
      return old.program_id == program.id() && old.program_version != program.version();
    });
    std::vector<int> fed;
    for (const Feed& feed : feeds) fed.push_back(feed.variable);
    schedule = std::make_shared<Schedule>(program, std::move(fed),
                                          std::vector(fetches.begin(), fetches.end()));
  }
  plans_.insert(plans_.begin(),
                std::make_shared<Plan>(std::move(schedule), program, feeds, context_.place()));
  if (plans_.size() > kMaxPlans) plans_.pop_back();
  return plans_.front();
}

std::vector<Fetched> Executor::run(Plan& plan, std::span<const Feed> feeds,
                                   std::span<void* const> results, const RunOptions& options) {
  const std::lock_guard lock(run_mutex_);
  // Only the callback of a run, such as a signal handler, can get here during it.
  enforce(!running_, "the executor cannot start a run from inside another");
  running_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&running_, [](bool* flag) { *flag = false; });
  if (plan.workspace_bytes() > workspace_bytes_) {
    // One that has grown may well grow again, and so comes from the cache. The old one is freed
    // first, so that the two are never held together.
    const bool exactly = workspace_bytes_ == 0 && !context_.is_cuda();
    workspace_.reset();
    workspace_bytes_ = 0;
    workspace_ = exactly ? std::shared_ptr<void>(memory::allocate_exactly(plan.workspace_bytes()),
                                                 memory::Release())
                         : allocate_bytes(plan.workspace_bytes(), context_);
    workspace_bytes_ = plan.workspace_bytes();
  }
  std::vector<Fetched> fetched =
      plan.run(feeds, results, workspace_.get(), store_, context_, options);
  if (plan.replay() && plan.replay()->recorded() && options.profile == nullptr) {
    ++replayed_runs_;
    limit_graphs(plan.replay());
  }
  return fetched;
}

void Executor::limit_graphs(const std::shared_ptr<Replay>& newest) {
  std::erase_if(recorded_, [&](const std::weak_ptr<Replay>& each) {
    const std::shared_ptr<Replay> replay = each.lock();
    return !replay || !replay->recorded() || replay == newest;
  });
  recorded_.push_back(newest);
  if (recorded_.size() <= kMaxGraphs) return;
  if (const std::shared_ptr<Replay> oldest = recorded_.front().lock()) oldest->forget();
  recorded_.pop_front();
}

Tensor Executor::get(const VarInfo& variable) {
  const std::lock_guard lock(run_mutex_);
  return to_host(store_.load(variable).get<Tensor>().view(), context_);
}

void Executor::set(const VarInfo& variable, const OpsmithTensor& value) {
  const std::lock_guard lock(run_mutex_);
  store_.set(variable, value);
}

}  // namespace opsmith
