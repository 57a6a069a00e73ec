// The tensors of a fused pass, each with its role, on any device.
#pragma once

#include "opsmith/args.h"

namespace opsmith::sdk {

// A tensor with its role in a pass. In a pass over rows, it also needs the extent of its rows.
template <typename T, OpsmithMapRole kRole>
struct Operand {
  const OpsmithTensor* tensor;
  OpsmithMapRole role = kRole;
  Index extent = 0;

  Operand along(Index count) const { return {tensor, role, count}; }
  Operand per_row() const { return along(OPSMITH_PER_ROW); }
};

template <typename T>
Operand<std::remove_const_t<T>, kOpsmithRead> reads(const View<T>& view) {
  return {view.raw()};
}

template <typename T>
Operand<T, kOpsmithWrite> writes(const View<T>& view) {
  return {view.raw()};
}

// An output that is summed over the dims along which it is broadcast.
template <typename T>
Operand<T, kOpsmithSum> sums_into(const View<T>& view) {
  return {view.raw()};
}

// A shape that a pass must cover, though none of its tensors has it.
struct Extent : OpsmithTensor {
  explicit Extent(Span<Index> dims)
      : OpsmithTensor{this, dims.data(), nullptr, 1, static_cast<int>(dims.size()), 0} {
    for (const Index dim : dims) size *= dim;
  }
};

inline Operand<bool, kOpsmithSpan> spans(const Extent& extent) { return {&extent}; }

// The same for the extent of a loop along a row.
inline Operand<bool, kOpsmithSpan> spans(Index extent) { return {nullptr, kOpsmithSpan, extent}; }

template <typename T>
Operand<T, kOpsmithScratch> scratch() {
  return {nullptr};
}

// How many times a body calls a method of its Row, and how many reductions it has.
struct RowCounts {
  int steps;
  int reductions;
};

}  // namespace opsmith::sdk
