// Decides how a fused pass is launched. It calls CUDA only through the context.
#pragma once

#include <span>
#include <vector>

#include "core/arena.h"
#include "core/walk.h"
#include "opsmith/cuda/index.h"

namespace opsmith::cuda {

// OpsmithCuda::map and OpsmithCuda::rows.
int run_map(const OpsmithContext* context, const OpsmithCudaPass* pass) noexcept;
int run_rows(const OpsmithContext* context, const OpsmithCudaPass* pass) noexcept;

// What the two planners share.
class Planner {
 public:
  Planner(const OpsmithContext& context, const OpsmithCudaPass& pass);
  Planner(const Planner&) = delete;
  ~Planner();

 protected:
  static constexpr int kThreads = 256;
  // Enough threads for each multiprocessor to keep the memory busy, where each does a long loop.
  static constexpr Index kResidentThreads = 1024;

  // A dense tensor that lasts as long as the planner.
  const OpsmithTensor& temporary(DType dtype, Span<Index> shape);

  // Has operand `index` walk over `tensor`.
  void track(int index, const OpsmithTensor& tensor);

  // Gives the plan its dims, and the tracked operands their strides along them.
  void set_walk(Span<Index> shape, int inner);

  // Whether `lanes` elements at a time are aligned, if the dims from `first_axis` on are walked.
  bool is_aligned(int index, int first_axis) const;

  // After the launches, `partials` is summed into the tensor of operand `index`.
  void sum_later(int index, const OpsmithTensor& partials);
  void launch() const;
  void finish_sums() const;

  const OpsmithContext& context_;
  const OpsmithCudaPass& pass_;
  Arena arena_;
  std::span<const OpsmithRowOperand> given_;
  std::span<OpsmithCudaOperand> operands_;
  OpsmithCudaPlan plan_{};

 private:
  std::span<Track> tracks_;
  std::span<int> tracked_;
  std::size_t track_count_ = 0;
  std::vector<void*> blocks_;
  std::vector<std::pair<const OpsmithTensor*, const OpsmithTensor*>> sums_;
};

// The dims of a walk, in the form that kernels take.
OpsmithCudaDims to_dims(Span<Index> shape);

inline bool has_data(const OpsmithRowOperand& operand) {
  return operand.tensor != nullptr && operand.tensor->data != nullptr;
}

}  // namespace opsmith::cuda
