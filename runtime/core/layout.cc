#include "core/layout.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <span>

#include "core/map.h"

namespace opsmith {
namespace {

using Strides = std::array<Index, OPSMITH_MAX_RANK>;

// The lowest address of a tensor's elements, and the steps in bytes that lead to the rest.
struct Footprint {
  explicit Footprint(const OpsmithTensor& tensor)
      : item(item_size(dtype_of(tensor))), low(reinterpret_cast<std::intptr_t>(tensor.data)) {
    Strides strides{};
    get_strides(tensor, strides.data());
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (tensor.shape[axis] == 1) continue;
      const Index reach = strides[axis] * item * (tensor.shape[axis] - 1);
      low += std::min<Index>(reach, 0);
      steps[count++] = {std::abs(strides[axis]) * item, std::abs(reach)};
    }
  }

  // The bytes covered by the steps that are not multiples of `period`; by all, if it is 0.
  Index width(Index period) const {
    Index bytes = item;
    for (int i = 0; i < count; ++i) {
      if (period == 0 || steps[i].stride % period != 0) bytes += steps[i].reach;
    }
    return bytes;
  }

  struct Step {
    Index stride;
    Index reach;
  };
  Index item;
  Index low;
  std::array<Step, OPSMITH_MAX_RANK> steps{};
  int count = 0;
};

// Whether the two keep to different parts of each `period` bytes, as columns of a matrix do.
bool interleaved(const Footprint& a, const Footprint& b, Index period) {
  if (period == 0) return false;
  const Index shift = ((b.low - a.low) % period + period) % period;
  return a.width(period) <= shift && shift + b.width(period) <= period;
}

template <typename T>
void copy_loop(const void* /*closure*/, const OpsmithStream* streams, Index count, Index rows) {
  for (Index row = 0; row < rows; ++row) {
    const auto* source =
        static_cast<const T*>(streams[0].data) + row * streams[0].stride / Index{sizeof(T)};
    auto* target = static_cast<T*>(streams[1].data) + row * streams[1].stride / Index{sizeof(T)};
    if (streams[0].mask == 0) {
      std::fill_n(target, count, *source);
    } else {
      std::copy_n(source, count, target);
    }
  }
}

}  // namespace

bool is_dense(Span<Index> shape, const Index* strides) {
  Index expected = 1;
  bool dense = true;
  for (Index axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0) return true;
    dense = dense && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return dense;
}

void get_strides(const OpsmithTensor& tensor, Index* strides) {
  Index dense = 1;
  for (int axis = tensor.rank; axis-- > 0;) {
    strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    dense *= tensor.shape[axis];
  }
}

bool same_view(const OpsmithTensor& a, const OpsmithTensor& b) {
  if (a.data != b.data || a.dtype != b.dtype || shape_of(a) != shape_of(b)) return false;
  if (a.strides == nullptr || b.strides == nullptr) return a.strides == b.strides;
  return std::equal(a.strides, a.strides + a.rank, b.strides);
}

bool may_overlap(const OpsmithTensor& a, const OpsmithTensor& b) {
  if (a.size == 0 || b.size == 0 || a.data == nullptr || b.data == nullptr) return false;
  if (a.strides == nullptr && b.strides == nullptr) {
    const auto first = reinterpret_cast<std::intptr_t>(a.data);
    const auto second = reinterpret_cast<std::intptr_t>(b.data);
    return first < second + bytes_of(b) && second < first + bytes_of(a);
  }
  const Footprint first(a);
  const Footprint second(b);
  if (first.low >= second.low + second.width(0) || second.low >= first.low + first.width(0)) {
    return false;
  }
  for (const Footprint* either : {&first, &second}) {
    for (int i = 0; i < either->count; ++i) {
      if (interleaved(first, second, either->steps[i].stride)) return false;
    }
  }
  return true;
}

bool may_overlap_itself(const OpsmithTensor& tensor) {
  if (tensor.strides == nullptr || tensor.size == 0) return false;
  Footprint print(tensor);
  const auto steps = std::span(print.steps).first(print.count);
  std::ranges::stable_sort(steps, {}, &Footprint::Step::stride);
  Index covered = print.item;
  for (const auto& step : steps) {
    if (step.stride < covered) return true;
    covered += step.reach;
  }
  return false;
}

void copy_elements(const OpsmithContext& context, const OpsmithTensor& source,
                   const OpsmithTensor& target) {
  const std::array<OpsmithMapOperand, 2> operands{
      {{&source, kOpsmithRead}, {&target, kOpsmithWrite}}};
  const auto loop = visit_bits(item_size(dtype_of(source)),
                               []<typename T>(T /*unused*/) { return &copy_loop<T>; });
  const OpsmithMap copy{loop, nullptr, operands.data(), 2, /*lanes=*/1, /*cost=*/1};
  if (run_map(&context, &copy) != 0) throw std::bad_alloc();
}

}  // namespace opsmith
