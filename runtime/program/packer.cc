#include "program/packer.h"

#include <algorithm>
#include <iterator>
#include <new>

#include "core/alignment.h"

namespace opsmith {
namespace {

// An empty buffer takes room too, so that no two live ones have the same address.
Index padded(Index bytes) { return std::max<Index>((bytes + 63) / 64 * 64, 64); }

}  // namespace

Index Packer::take(Index bytes) {
  bytes = padded(bytes);
  const Index alignment = memory::alignment_for(bytes);
  const auto lead = [&](Index offset) { return -offset & (alignment - 1); };
  auto best = by_size_.lower_bound({bytes, 0});
  if (best != by_size_.end() && best->first - bytes < lead(best->second)) {
    best = by_size_.lower_bound({bytes + alignment, 0});
  }
  Index start = size_;
  Index room = 0;
  if (best != by_size_.end()) {
    start = best->second;
    room = remove_gap(gaps_.find(start));
  } else {
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      start -= remove_gap(std::prev(gaps_.end()));
    }
    Index end = 0;
    if (__builtin_add_overflow(bytes, lead(start), &end) ||
        __builtin_add_overflow(end, start, &end)) {
      throw std::bad_alloc();
    }
    size_ = std::max(size_, end);
    room = size_ - start;
  }
  const Index offset = start + lead(start);
  if (offset != start) add_gap(start, offset - start);
  if (offset + bytes != start + room) add_gap(offset + bytes, start + room - offset - bytes);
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
