#include "program/lod_tensor.h"

#include <algorithm>
#include <deque>

#include "core/device_context.h"

namespace opsmith {

void check_lod(const LoD& lod, Span<Index> shape) {
  if (lod.empty()) return;
  enforce(!shape.empty(), "a scalar has no rows, so it cannot have a LoD");
  Index count = shape[0];
  for (std::size_t level = lod.size(); level-- > 0;) {
    const std::vector<Index>& offsets = lod[level];
    enforce(!offsets.empty() && offsets[0] == 0, "level ", level, " of the LoD must start with 0");
    if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
      fail("level ", level, " of the LoD falls from ", fall[-1], " to ", *fall,
           "; it takes offsets, not lengths");
    }
    enforce(offsets.back() == count, "level ", level, " of the LoD ends with ", offsets.back(),
            level + 1 == lod.size() ? ", but the number of rows is "
                                    : ", but the number of sequences in the next level is ",
            count);
    count = std::ssize(offsets) - 1;
  }
}

LoDTensor::LoDTensor(Tensor rows, LoD lod) : Tensor(std::move(rows)), lod_(std::move(lod)) {
  check_lod(lod_, defined() ? shape() : Span<Index>());
}

LoDTensor LoDTensor::from_sequences(Span<Tensor> sequences) {
  std::deque<Tensor> on_host;
  std::vector<OpsmithTensor> views;
  for (const Tensor& sequence : sequences) {
    views.push_back(on_host.emplace_back(sequence.to(Place())).view());
  }
  return from_views(views);
}

LoDTensor LoDTensor::from_views(Span<OpsmithTensor> sequences) {
  enforce(!sequences.empty(), "with no sequence, there is no dtype or shape for the rows");
  const OpsmithTensor& first = sequences[0];
  std::vector<Index> offsets{0};
  for (const OpsmithTensor& sequence : sequences) {
    const std::size_t index = offsets.size() - 1;
    enforce(sequence.rank > 0, "sequence ", index, " is a scalar, but needs an axis of rows");
    if (sequence.dtype != first.dtype || sequence.rank != first.rank ||
        !std::equal(first.shape + 1, first.shape + first.rank, sequence.shape + 1)) {
      fail("sequence ", index, " is ", dtype_of(sequence), shape_of(sequence),
           ", but sequence 0 is ", dtype_of(first), shape_of(first),
           "; only the first dim may differ");
    }
    offsets.push_back(offsets.back() + sequence.shape[0]);
  }
  std::vector<Index> shape(first.shape, first.shape + first.rank);
  shape[0] = offsets.back();
  Tensor rows(dtype_of(first), shape);
  auto* next = static_cast<char*>(rows.view().data);
  for (const OpsmithTensor& sequence : sequences) {
    OpsmithTensor part = sequence;
    part.data = next;
    part.strides = nullptr;
    DeviceContext().copy(sequence, part);
    next += bytes_of(part);
  }
  return {std::move(rows), {std::move(offsets)}};
}

}  // namespace opsmith
