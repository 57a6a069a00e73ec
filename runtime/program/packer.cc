#include "program/packer.h"

#include <algorithm>
#include <iterator>
#include <new>

namespace opsmith {
namespace {

// An empty buffer takes room too, so that no two live ones have the same address.
Index padded(Index bytes) { return std::max<Index>((bytes + 63) / 64 * 64, 64); }

}  // namespace

Index Packer::take(Index bytes) {
  bytes = padded(bytes);
  if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
    const Index offset = best->second;
    const Index spare = remove_gap(gaps_.find(offset)) - bytes;
    if (spare != 0) add_gap(offset + bytes, spare);
    return offset;
  }
  Index offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset -= remove_gap(std::prev(gaps_.end()));
  }
  if (__builtin_add_overflow(offset, bytes, &size_)) throw std::bad_alloc();
  return offset;
}

void Packer::give_back(Index offset, Index bytes) {
  Index end = offset + padded(bytes);
  if (const auto next = gaps_.find(end); next != gaps_.end()) end += remove_gap(next);
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == offset) offset -= remove_gap(before);
  }
  add_gap(offset, end - offset);
}

void Packer::add_gap(Index offset, Index bytes) {
  gaps_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

Index Packer::remove_gap(Gaps::iterator gap) {
  const Index bytes = gap->second;
  by_size_.erase({bytes, gap->first});
  gaps_.erase(gap);
  return bytes;
}

}  // namespace opsmith
