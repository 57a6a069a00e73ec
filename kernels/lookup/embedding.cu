#include "ops/embedding.h"

#include "common/rows.cuh"
#include "common/segments.cuh"
#include "lookup/sort.cuh"

namespace opsmith::kernels {

struct LookUpRow {
  Indices ids;
  const char* table;
  char* out;
  Index bytes;

  __device__ RowMove operator()(Index i) const { return {table + ids[i] * bytes, out + i * bytes}; }
};

// Sorts the positions by id, and says where those of each of the table's rows begin.
inline const Entry* group_ids(const CudaContext& ctx, Indices ids, Index count, Index rows,
                              const EntryRows& entries, Index* offsets) {
  Entry* unsorted = entries.data();
  ctx.for_each(count, [=] __device__(Index i) { unsorted[i] = {ids[i], i}; });
  const Entry* sorted = entries.sort();
  ctx.for_each(rows + 1, [=] __device__(Index id) {
    offsets[id] = first_where(count, [&](Index i) { return sorted[i].key >= id; });
  });
  return sorted;
}

template <typename T, int N>
struct SumUses {
  using Vector = cuda::Vec<Acc<T>, N>;

  const Entry* sorted;
  const T* out_grad;
  T* table_grad;
  Index width;

  __device__ Vector load(Index /*id*/, Index use, Index column) const {
    return cuda::load<N>(out_grad + sorted[use].place * width + column);
  }
  __device__ void store(Index id, Index column, Index /*uses*/, const Vector& total) const {
    cuda::store(table_grad + id * width + column, total);
  }
};

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T, typename I>
void embedding(const CudaContext& ctx, const EmbeddingArgs<T, I>& args) {
  using kernels::bytes_of;
  const kernels::LookUpRow look_up{kernels::Indices(args.ids), bytes_of(args.table),
                                   bytes_of(args.out), args.D * Index{sizeof(T)}};
  kernels::copy_rows(ctx, args.ids.size(), look_up.bytes, {look_up.table, look_up.out}, look_up);
}

template <typename T, typename I>
void embedding_grad(const CudaContext& ctx, const EmbeddingGradArgs<T, I>& args) {
  using kernels::Indices;
  const Index count = args.ids.size();
  const kernels::EntryRows entries(ctx, 1, count);
  const Scratch<Index> offsets(ctx, args.V + 1);
  const auto* sorted = group_ids(ctx, Indices(args.ids), count, args.V, entries, offsets.data());
  const T* out_grad = args.out_grad.data();
  T* table_grad = args.table_grad.data();
  kernels::with_lanes<T>(args.D, {out_grad, table_grad}, [&]<int N>() {
    kernels::reduce_segments<cuda::Summing>(
        ctx, {Indices(offsets.data()), args.V, count, args.D},
        kernels::SumUses<T, N>{sorted, out_grad, table_grad, args.D});
  });
}

}  // namespace opsmith::ops
