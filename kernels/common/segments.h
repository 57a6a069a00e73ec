// Shares among threads the work on rows that are grouped into segments of any length. Segment `i`
// has the rows from offsets[i] to offsets[i + 1].
#pragma once

#include "common/search.h"
#include "opsmith/context.h"
#include "opsmith/integers.h"

namespace opsmith::kernels {

// Calls body(segment, begin, end) once for each segment, even an empty one. `cost` is that of one
// row, and a segment counts as one more.
template <typename I, typename Body>
void for_each_segment(const CpuContext& ctx, const I* offsets, Index count, Index cost,
                      const Body& body) {
  ctx.parallel_for(offsets[count] + count, cost, [&](Index begin, Index end) {
    const auto first_at = [&](Index work) {
      return first_where(count, [&](Index i) { return offsets[i] + i >= work; });
    };
    for (Index i = first_at(begin), stop = first_at(end); i < stop; ++i) {
      body(i, Index{offsets[i]}, Index{offsets[i + 1]});
    }
  });
}

// Calls body(segment, begin, end) for runs that cover all rows, and each lie within one segment.
template <typename I, typename Body>
void for_each_run(const CpuContext& ctx, const I* offsets, Index count, Index cost,
                  const Body& body) {
  ctx.parallel_for(offsets[count], cost, [&](Index row, Index end) {
    for (Index i = first_where(count, [&](Index j) { return offsets[j + 1] > row; }); row < end;
         ++i) {
      const Index stop = least(offsets[i + 1], end);
      if (stop > row) body(i, row, stop);
      row = stop;
    }
  });
}

}  // namespace opsmith::kernels
