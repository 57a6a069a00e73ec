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
      operands_[i].access = summed ? kOpsmithPartials : kOpsmithLanes;
      if (!summed) track(i, *given_[i].tensor);
    }
    set_walk(shape_.dims(), 0);
    plan_.stride = ceil_div(size, pass_.lanes) * pass_.lanes;
    if (pass_.costly_start) plan_.stride = least(plan_.stride, resident_elements());
    plan_sums();
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (operands_[i].access == kOpsmithLanes) choose_access(i);
    }
    plan_.threads = kThreads;
    plan_.blocks = ceil_div(plan_.stride / pass_.lanes, kThreads);
    launch();
    finish_sums();
  }

 private:
  Index resident_elements() const {
    return context_.cuda->multiprocessors * kResidentThreads * pass_.lanes;
  }

  void choose_access(int index) {
    OpsmithCudaOperand& operand = operands_[index];
    const OpsmithCudaDims& walk = plan_.walk;
    bool flat = true;
    bool single = true;
    for (Index axis = 0, dense = 1; axis < walk.rank; dense *= walk.dims[axis++].value) {
      flat = flat && operand.strides[axis] == dense;
      single = single && operand.strides[axis] == 0;
    }
    // Whether no vector spans two rows.
    const bool whole = walk.dims[0].value % pass_.lanes == 0;
    if (flat && is_aligned(index, walk.rank)) {
      operand.access = kOpsmithFlat;
    } else if (whole && operand.strides[0] == 1 && is_aligned(index, 1)) {
      operand.access = kOpsmithVectors;
      plan_.locates = true;
    } else if (given_[index].role == kOpsmithRead && operand.strides[0] == 0 && (whole || single)) {
      operand.access = kOpsmithRepeats;
      plan_.locates = plan_.locates || !single;
    }
  }

  // A thread adds up its own elements, which works if they all belong to one element of each sum.
  // So its stride must be a multiple of the dims that follow the leading ones that all sums lack.
  void plan_sums() {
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
    const Index unit = std::lcm(most(inner, 1), Index{pass_.lanes});
    const Index folded = ceil_div(most(resident_elements(), plan_.size / kMostTerms), unit) * unit;
    plan_.stride = ceil_div(plan_.size, pass_.lanes) * pass_.lanes;
    if (folded < plan_.size) {
      plan_.stride = folded;
      std::fill_n(partials.begin(), lacked, 1);
      partials[0] = folded / inner;
    }
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (operands_[i].access != kOpsmithPartials) continue;
      sum_later(i,
                temporary(accumulator(static_cast<DType>(given_[i].dtype)), partials, pass_.lanes));
    }
  }

  Broadcast shape_;
};

}  // namespace

int run_map(const OpsmithContext* context, const OpsmithCudaPass* pass) noexcept {
  return serve(*context, [&] { MapPlanner(*context, *pass).run(); });
}

}  // namespace opsmith::cuda
