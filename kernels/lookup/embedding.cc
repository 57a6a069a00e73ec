#include "ops/embedding.h"

#include "common/bytes.h"
#include "common/row_sums.h"
#include "common/segments.h"

namespace opsmith::ops {

template <typename T, typename I>
void embedding(const CpuContext& ctx, const EmbeddingArgs<T, I>& args) {
  constexpr Index kAhead = 8;
  const Index width = args.D;
  const I* ids = args.ids.data();
  const T* table = args.table.data();
  T* out = args.out.data();
  const Index cost = kernels::copy_cost(width * sizeof(T));
  ctx.parallel_for(args.ids.size(), cost, [=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      if (i + kAhead < end) __builtin_prefetch(table + ids[i + kAhead] * width);
      kernels::copy_run(out + i * width, table + ids[i] * width, width);
    }
  });
}

// Sorts the positions by id, so that each row of the table is summed by one thread, in one order.
template <typename T, typename I>
void embedding_grad(const CpuContext& ctx, const EmbeddingGradArgs<T, I>& args) {
  const Index count = args.ids.size();
  const Index width = args.D;
  const I* ids = args.ids.data();
  const Scratch<Index> offsets(ctx, args.V + 1);
  const Scratch<Index> positions(ctx, count);
  kernels::clear_run(offsets.data(), args.V + 1);
  for (Index i = 0; i < count; ++i) ++offsets[ids[i]];
  for (Index id = 0; id < args.V; ++id) offsets[id + 1] += offsets[id];
  for (Index i = count; i-- > 0;) positions[--offsets[ids[i]]] = i;

  const auto row_at = [rows = args.out_grad.data(), at = positions.data(), width](Index i) {
    return rows + at[i] * width;
  };
  T* table_grad = args.table_grad.data();
  kernels::for_each_segment(ctx, offsets.data(), args.V, kernels::copy_cost(width * sizeof(T)),
                            [&](Index id, Index begin, Index end) {
                              kernels::sum_rows(table_grad + id * width, width, begin, end, row_at);
                            });
}

}  // namespace opsmith::ops
