#include "core/cuda/plan.h"

#include "opsmith/fault.h"

namespace opsmith::cuda {

OpsmithCudaDims to_dims(Span<Index> shape) {
  OpsmithCudaDims walk{static_cast<int>(shape.size()), {}};
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.dims[axis] = divisor(most(shape[walk.rank - 1 - axis], 1));
  }
  return walk;
}

Planner::Planner(const OpsmithContext& context, const OpsmithCudaPass& pass)
    : context_(context),
      pass_(pass),
      given_(pass.operands, pass.operand_count),
      operands_(arena_.allocate<OpsmithCudaOperand>(given_.size())),
      tracks_(arena_.allocate<Track>(given_.size())),
      tracked_(arena_.allocate<int>(given_.size())) {
  for (std::size_t i = 0; i < given_.size(); ++i) {
    operands_[i] = {};
    // Until it is tracked, an input reads as zeros.
    if (given_[i].role == kOpsmithRead) operands_[i].data = const_cast<void*>(context.cuda->zeros);
  }
}

Planner::~Planner() {
  for (void* block : blocks_) context_.release(&context_, block);
}

const OpsmithTensor& Planner::temporary(DType dtype, Span<Index> shape) {
  const Index size = count_elements(shape);
  enforce(size >= 0 && shape.size() <= OPSMITH_MAX_RANK, "no value can have the shape ", shape);
  void* block = blocks_.emplace_back(context_.allocate(&context_, size * item_size(dtype)));
  if (block == nullptr) throw std::bad_alloc();
  const OpsmithTensor tensor{
      block, arena_.copy(shape.data(), shape.size()), nullptr,
      size,  static_cast<int>(shape.size()),          static_cast<int>(dtype)};
  return *arena_.copy(&tensor, 1);
}

void Planner::track(int index, const OpsmithTensor& tensor) {
  operands_[index].data = tensor.data;
  tracks_[track_count_].tensor = &tensor;
  tracks_[track_count_].summed = false;
  tracked_[track_count_++] = index;
}

void Planner::set_walk(Span<Index> shape, int inner) {
  const Walk walk(context_, shape, tracks_.first(track_count_), inner);
  plan_.size = walk.size();
  plan_.walk = to_dims(walk.shape());
  for (std::size_t i = 0; i < track_count_; ++i) {
    const auto* strides = tracks_[i].strides.data();
    std::reverse_copy(strides, strides + walk.rank(), operands_[tracked_[i]].strides);
  }
}

bool Planner::is_aligned(int index, int first_axis) const {
  constexpr Index kVectorBytes = 16;
  const OpsmithCudaOperand& operand = operands_[index];
  const Index bytes =
      least(pass_.lanes * item_size(static_cast<DType>(given_[index].dtype)), kVectorBytes);
  return reinterpret_cast<std::uintptr_t>(operand.data) % bytes == 0 &&
         std::all_of(operand.strides + first_axis, operand.strides + plan_.walk.rank,
                     [&](Index stride) { return stride % pass_.lanes == 0; });
}

void Planner::sum_later(int index, const OpsmithTensor& partials) {
  operands_[index].data = partials.data;
  sums_.emplace_back(&partials, given_[index].tensor);
}

void Planner::launch() const {
  if (plan_.size != 0 && pass_.launch(pass_.closure, &plan_, operands_.data()) != 0)
    throw Reported{};
}

void Planner::finish_sums() const {
  for (const auto& [partials, target] : sums_) {
    if (context_.cuda->reduce(&context_, kOpsmithReduceSum, partials, target) != 0)
      throw Reported{};
  }
}

}  // namespace opsmith::cuda
