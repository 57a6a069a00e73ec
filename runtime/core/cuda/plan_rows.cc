// Plans a pass over rows: how many threads share a row, and where sums and scratch rows go.
#include "core/cuda/plan.h"
#include "core/fault.h"

namespace opsmith::cuda {
namespace {

class RowPlanner : Planner {
 public:
  using Planner::Planner;

  void run() {
    const Span<Index> shape(pass_.shape, pass_.rank);
    plan_.size = count_elements(shape);
    for (int i = 0; i < std::ssize(given_); ++i) {
      operands_[i].extent = given_[i].extent == OPSMITH_PER_ROW ? 1 : given_[i].extent;
      longest_ = most(longest_, operands_[i].extent);
    }
    for (int i = 0; i < std::ssize(given_); ++i) place(i);
    set_walk(shape, 1);
    choose_teams();
    for (int i = 0; i < std::ssize(given_); ++i) place_private(i);

    plan_.reductions = pass_.reductions;
    if (plan_.parts > 1) {
      plan_.partials = temporary(DType::kInt64, {plan_.size, plan_.reductions, plan_.parts}).data;
    }
    for (; plan_.step < (plan_.parts > 1 ? pass_.steps : 1); ++plan_.step) launch();
    finish_sums();
    for (const auto& [staged, target] : updates_) {
      if (context_.copy(&context_, staged, target) != 0) throw Reported{};
    }
  }

 private:
  static constexpr int kWidest = 512;
  // Longer totals would leave too few blocks on a multiprocessor.
  static constexpr Index kMostTotals = 16 << 10;

  DType dtype(int index) const { return static_cast<DType>(given_[index].dtype); }

  bool is_also_read(const OpsmithTensor& tensor) const {
    return std::ranges::any_of(given_, [&](const OpsmithRowOperand& other) {
      return other.role == kOpsmithRead && has_data(other) && other.tensor->data == tensor.data;
    });
  }

  void place(int index) {
    if (!has_data(given_[index])) return;
    OpsmithCudaOperand& operand = operands_[index];
    const OpsmithTensor* tensor = given_[index].tensor;
    const Index last = tensor->rank == 0 ? 1 : tensor->shape[tensor->rank - 1];
    const bool full = tensor->size == plan_.size * operand.extent &&
                      (tensor->size != 0 || last == operand.extent);
    enforce((last == operand.extent || last == 1) && (full || given_[index].role != kOpsmithWrite),
            "a value of shape ", shape_of(*tensor), " does not fit rows of ", operand.extent);
    operand.access = kOpsmithDirect;
    if (given_[index].role == kOpsmithSum && !full) {
      if (place_totals(index, tensor->size == operand.extent && last == operand.extent)) return;
      std::vector<Index> shape(pass_.shape, pass_.shape + pass_.rank);
      shape.push_back(operand.extent);
      operand.access = kOpsmithPartials;
      sum_later(index, *(tensor = &temporary(accumulator(dtype(index)), shape)));
    } else if (given_[index].role != kOpsmithRead && is_also_read(*tensor)) {
      // An update in place waits in a buffer, since a later loop may read the old row.
      tensor = updates_.emplace_back(&temporary(dtype(index), shape_of(*tensor)), tensor).first;
    }
    track(index, *tensor);
    const bool repeats = tensor->rank == 0 || tensor->shape[tensor->rank - 1] == 1;
    operand.step = repeats ? 0 : tensor->strides == nullptr ? 1 : tensor->strides[tensor->rank - 1];
  }

  // A sum of all rows into one is kept in shared memory, if that has room for the most teams.
  bool place_totals(int index, bool is_one_row) {
    const Index extent = operands_[index].extent;
    const Index bytes = extent * item_size(accumulator(dtype(index)));
    const Index teams =
        most(kThreads / team_width(Index{pass_.lanes} * pass_.vectors_at_once, pass_.lanes),
             kThreads / team_width(pass_.elements_at_once, 1));
    const Index room = ceil_div(most(teams, 1) * bytes, 16) * 16;
    if (!is_one_row || plan_.size == 0 || longest_ > kMostTotals ||
        plan_.shared_bytes + room > context_.cuda->shared_bytes) {
      return false;
    }
    operands_[index].access = kOpsmithTotals;
    operands_[index].shared = plan_.shared_bytes;
    plan_.shared_bytes += static_cast<int>(room);
    return true;
  }

  bool has_vectors() const {
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (given_[i].extent == OPSMITH_PER_ROW) continue;
      if (given_[i].extent % pass_.lanes != 0) return false;
      if (operands_[i].access == kOpsmithDirect && (operands_[i].step != 1 || !is_aligned(i, 0)))
        return false;
    }
    return true;
  }

  int team_width(Index each, Index lanes) const {
    // With few rows it is better to have more threads than to give each of them more loads.
    const bool is_small = plan_.size * longest_ < each * kThreads * context_.cuda->multiprocessors;
    // A few threads side by side make whole sectors of their stores.
    const Index wanted =
        most(ceil_div(longest_, is_small ? lanes : each), least(longest_ / lanes / 2, 4));
    if (wanted <= kWarp) return power_of_two(wanted, kWarp);
    const Index rounds = ceil_div(wanted, kWidest);
    return static_cast<int>(ceil_div(wanted, rounds * kWarp) * kWarp);
  }

  void choose_teams() {
    plan_.vectors = has_vectors();
    const Index each = plan_.vectors ? pass_.lanes * pass_.vectors_at_once : pass_.elements_at_once;
    plan_.width = team_width(each, plan_.vectors ? pass_.lanes : 1);
    const Index teams = most(kThreads / plan_.width, 1);
    plan_.threads = static_cast<int>(plan_.width * teams);
    plan_.blocks = least(ceil_div(plan_.size, teams), INT32_MAX);

    // A block that has memory of its own takes many rows, so that there is little of that memory.
    const Index resident = context_.cuda->multiprocessors * kResidentThreads / plan_.threads;
    if (std::ranges::count(given_, kOpsmithScratch, &OpsmithRowOperand::role) != 0) {
      plan_.blocks = least(plan_.blocks, 2 * resident);
    }
    if (plan_.shared_bytes != 0) {
      // More rows than this to a team would lose accuracy.
      constexpr Index kMostRows = 256;
      plan_.blocks = least(plan_.blocks, resident * ceil_div(plan_.blocks, resident * kMostRows));
    }
    plan_.stride = plan_.blocks * teams;

    // Sharing a row costs a launch for each step, which only a very long row repays.
    const Index rounds = longest_ / (each * kWidest);
    const bool is_shared = rounds >= 8 && teams == 1 && plan_.shared_bytes == 0 && plan_.size != 0;
    plan_.parts =
        static_cast<int>(is_shared ? most(least(rounds, 2 * resident / plan_.size), 1) : 1);
    plan_.blocks *= plan_.parts;
  }

  // What belongs to a team or to a block.
  void place_private(int index) {
    OpsmithCudaOperand& operand = operands_[index];
    if (given_[index].role == kOpsmithScratch) {
      operand.data = temporary(dtype(index), {plan_.stride, operand.extent}).data;
      operand.access = kOpsmithDirect;
      operand.step = 1;
    } else if (operand.access == kOpsmithTotals) {
      sum_later(index, temporary(accumulator(dtype(index)), {plan_.blocks, operand.extent}));
    }
  }

  Index longest_ = 1;
  std::vector<std::pair<const OpsmithTensor*, const OpsmithTensor*>> updates_;
};

}  // namespace

int run_rows(const OpsmithContext* context, const OpsmithCudaPass* pass) noexcept {
  return serve(*context, [&] { RowPlanner(*context, *pass).run(); });
}

}  // namespace opsmith::cuda
