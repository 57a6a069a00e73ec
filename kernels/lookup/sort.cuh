// Sorts rows on the device.
#pragma once

#include "opsmith/cuda/context.h"

namespace opsmith::kernels {

// No two entries of a row have the same place, so there are no ties.
struct alignas(16) Entry {
  Index key;
  Index place;
};

// Room for rows of entries, for a kernel to fill before they are sorted.
class EntryRows {
 public:
  EntryRows(const CudaContext& ctx, Index rows, Index count)
      : ctx_(ctx), size_(rows * count), count_(count), memory_(ctx, 2 * size_) {}

  Entry* data() const { return memory_.data(); }

  // Sorts each row by key and then place, and gives where the result is.
  const Entry* sort() const;

 private:
  const CudaContext& ctx_;
  Index size_;
  Index count_;
  Scratch<Entry> memory_;
};

}  // namespace opsmith::kernels
