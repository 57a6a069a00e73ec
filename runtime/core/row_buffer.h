// Moves rows between a tensor and the buffer that a row-wise kernel sees in its place.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith {

// Some rows of a tensor, and how a buffer holds them. Strides are in elements.
struct RowBlock {
  Index rows;
  Index extent;
  Index row_stride;
  Index stride;  // Along a row.
  Index lanes;
  // Whether the buffer holds groups of `lanes` rows, each as [extent][lanes]; otherwise rows.
  bool across;
  Index pitch;  // The buffer's elements for each row or group.
};

// Padding repeats the last row or element, so that spare lanes hold nothing strange.
void gather_rows(const RowBlock& block, Index item, const void* source, void* buffer);
void scatter_rows(const RowBlock& block, Index item, const void* buffer, void* target);

// Adds a buffer of float32 or float64 to totals. A stride of 0 sums along that axis.
void add_rows(const RowBlock& block, Index item, const void* buffer, double* totals);

}  // namespace opsmith
