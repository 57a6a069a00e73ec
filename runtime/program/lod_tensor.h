// Tensors whose rows are grouped into sequences.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace opsmith {

// Levels of offsets, outermost first. Each rises from 0: the last to the number of rows, and any
// other to the number of sequences in the next. {{0, 2, 5}} is two sequences, of 2 and 3 rows.
using LoD = std::vector<std::vector<Index>>;

// Refuses offsets that do not fit a tensor of this shape.
void check_lod(const LoD& lod, Span<Index> shape);

class LoDTensor : public Tensor {
 public:
  LoDTensor() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): any tensor is one with no levels.
  LoDTensor(Tensor rows, LoD lod = {});

  // Joins tensors of one dtype, and with rows of one shape, into one level on the host.
  static LoDTensor from_sequences(Span<Tensor> sequences);
  static LoDTensor from_views(Span<OpsmithTensor> sequences);

  const LoD& lod() const { return lod_; }

 private:
  LoD lod_;
};

}  // namespace opsmith
