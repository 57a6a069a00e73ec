// Lays out buffers in one block of memory, so that those which are never live together share it.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "opsmith/dtype.h"

namespace opsmith {

// A best-fit allocator of offsets, which are multiples of 64.
class Packer {
 public:
  Index take(Index bytes);
  void give_back(Index offset, Index bytes);

  // The size of the block that holds everything taken so far.
  Index size() const { return size_; }

 private:
  using Gaps = std::map<Index, Index>;  // Sizes by offset.

  void add_gap(Index offset, Index bytes);
  // Returns its size.
  Index remove_gap(Gaps::iterator gap);

  Gaps gaps_;
  std::set<std::pair<Index, Index>> by_size_;
  Index size_ = 0;
};

}  // namespace opsmith
