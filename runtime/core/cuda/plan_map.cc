// Plans an elementwise pass: how each operand is reached, and how sums are shared among threads.
#include <numeric>

#include "core/cuda/plan.h"
#include "core/fault.h"

namespace opsmith::cuda {
namespace {

class MapPlanner : Planner {
 public:
  using Planner::Planner;

  void run() {
    for (const OpsmithRowOperand& operand : given_) {
      if (has_data(operand)) shape_.include(shape_of(*operand.tensor));
    }
    const Index size = count_elements(shape_.dims());
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (!has_data(given_[i]) || given_[i].role == kOpsmithSpan) continue;
      const bool summed = given_[i].role == kOpsmithSum && given_[i].tensor->size != size;
      operands_[i].access = summed ? kOpsmithPartials : kOpsmithDirect;
      if (!summed) track(i, *given_[i].tensor);
    }
    set_walk(shape_.dims(), 0);
    const Index tail = plan_.walk.dims[0].value % pass_.lanes;
    // A second launch costs less than taking so many elements singly.
    constexpr Index kWorthSplitting = 1 << 20;
    const bool may_split =
        plan_.walk.rank == 1 && size >= kWorthSplitting &&
        std::ranges::count(operands_, kOpsmithPartials, &OpsmithCudaOperand::access) == 0;
    if ((tail != 0 && !may_split) || !has_vectors()) return run_part(size, /*vectors=*/false);
    run_part(size - tail, /*vectors=*/true);
    if (tail == 0) return;
    for (int i = 0; i < std::ssize(given_); ++i) {
      const Index bytes = operands_[i].strides[0] * item_size(static_cast<DType>(given_[i].dtype));
      operands_[i].data = static_cast<char*>(operands_[i].data) + (size - tail) * bytes;
    }
    run_part(tail, /*vectors=*/false);
  }

 private:
  bool has_vectors() const {
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (operands_[i].access != kOpsmithDirect) continue;
      const Index step = operands_[i].strides[0];
      if (step == 0 ? given_[i].role != kOpsmithRead : step != 1 || !is_aligned(i, 1)) return false;
    }
    return true;
  }

  void run_part(Index size, bool vectors) {
    const Index lanes = vectors ? pass_.lanes : 1;
    const Index resident = context_.cuda->multiprocessors * kResidentThreads * lanes;
    // With little to do it is better to have more threads than to give each of them more loads.
    const Index at_once = size <= resident ? 1
                          : vectors        ? pass_.vectors_at_once
                                           : pass_.elements_at_once;
    plan_.size = size;
    plan_.vectors = vectors;
    plan_.stride = round_up(ceil_div(size, at_once), kThreads * lanes);
    if (pass_.costly_start) plan_.stride = least(plan_.stride, resident);
    plan_sums(lanes, resident);
    plan_.threads = kThreads;
    plan_.blocks = ceil_div(plan_.stride / lanes, kThreads);
    launch();
    finish_sums();
  }

  // A thread adds up its own elements, which works if they all belong to one element of each sum.
  // So its stride must be a multiple of the dims that follow the leading ones that all sums lack.
  void plan_sums(Index lanes, Index resident) {
    const Span<Index> shape = shape_.dims();
    Index lacked = -1;
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (operands_[i].access != kOpsmithPartials) continue;
      const OpsmithTensor& tensor = *given_[i].tensor;
      const Index* first = std::find_if(tensor.shape, tensor.shape + tensor.rank,
                                        [](Index dim) { return dim != 1; });
      const Index own = shape.size() - (tensor.shape + tensor.rank - first);
      lacked = lacked < 0 ? own : least(lacked, own);
    }
    if (lacked < 0) return;

    // More terms than this to a thread would lose accuracy.
    constexpr Index kMostTerms = 128;
    std::vector<Index> partials(shape.begin(), shape.end());
    const Index inner = count_elements({shape.data() + lacked, shape.size() - lacked});
    const Index unit = std::lcm(most(inner, 1), lanes);
    const Index folded = ceil_div(most(resident, plan_.size / kMostTerms), unit) * unit;
    plan_.stride = plan_.size;
    if (folded < plan_.size) {
      plan_.stride = folded;
      std::fill_n(partials.begin(), lacked, 1);
      partials[0] = folded / inner;
    }
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (operands_[i].access != kOpsmithPartials) continue;
      sum_later(i, temporary(accumulator(static_cast<DType>(given_[i].dtype)), partials));
    }
  }

  Broadcast shape_;
};

}  // namespace

int run_map(const OpsmithContext* context, const OpsmithCudaPass* pass) noexcept {
  return serve(*context, [&] { MapPlanner(*context, *pass).run(); });
}

}  // namespace opsmith::cuda
