#include "ops/sequence_pool.h"

#include "common/rows.cuh"
#include "common/segments.cuh"
#include "sequence/pooling.h"

namespace opsmith::kernels {

using PoolType = ops::SequencePoolPoolTypeChoice;

// The first or last row of each sequence.
struct PickRow {
  Indices offsets;
  bool last;
  const char* x;
  char* out;
  Index bytes;

  __device__ RowMove operator()(Index i) const {
    const Index begin = offsets[i];
    const Index end = offsets[i + 1];
    return {begin == end ? nullptr : x + (last ? end - 1 : begin) * bytes, out + i * bytes};
  }
};

template <typename T, int N>
struct PoolRows {
  using Vector = cuda::Vec<Acc<T>, N>;

  PoolType type;
  const T* x;
  T* out;
  Index width;

  __device__ Vector load(Index /*sequence*/, Index row, Index column) const {
    return cuda::load<N>(x + row * width + column);
  }
  __device__ void store(Index sequence, Index column, Index rows, const Vector& total) const {
    cuda::store(out + sequence * width + column,
                rows == 0 ? Vector(0) : total / Vector(pool_divisor<Acc<T>>(type, rows)));
  }
};

// Counts the rows that reach each maximum, and gives each its share of the gradient.
template <typename T, int N>
struct ShareMaxima {
  using Vector = cuda::Vec<Acc<T>, N>;

  const T* x;
  const T* out;
  const T* out_grad;
  Acc<T>* shares;
  Index width;

  __device__ auto reaches(Index sequence, Index row, Index column) const {
    const Vector values = cuda::load<N>(x + row * width + column);
    return (values == cuda::load<N>(out + sequence * width + column)) | cuda::isnan(values);
  }
  __device__ Vector load(Index sequence, Index row, Index column) const {
    return cuda::where(reaches(sequence, row, column), Vector(1), Vector(0));
  }
  __device__ void store(Index sequence, Index column, Index /*rows*/, const Vector& ties) const {
    const Index at = sequence * width + column;
    cuda::store(shares + at, cuda::load<N>(out_grad + at) / ties);
  }
};

template <typename T, int N>
struct SpreadGradient {
  using Vector = cuda::Vec<Acc<T>, N>;

  RowTeams teams;
  Segments sequences;
  PoolType type;
  ShareMaxima<T, N> maxima;
  T* x_grad;

  __device__ void operator()(Index row) const {
    const Index first = cuda::take_remainder(row, teams.team);
    const Index sequence = sequences.offsets.segment_of(row, sequences.count);
    const Index begin = sequences.offsets[sequence];
    const Index end = sequences.offsets[sequence + 1];
    const bool is_unused =
        (type == PoolType::kFirst && row != begin) || (type == PoolType::kLast && row != end - 1);
    const Vector divisor(pool_divisor<Acc<T>>(type, end - begin));
    for (Index i = first; i < teams.items; i += teams.team.value) {
      const Index at = sequence * sequences.width + i * N;
      Vector gradient(0);
      if (type == PoolType::kMax) {
        gradient = cuda::where(maxima.reaches(sequence, row, i * N),
                               cuda::load<N>(maxima.shares + at), gradient);
      } else if (!is_unused) {
        gradient = cuda::load<N>(maxima.out_grad + at) / divisor;
      }
      cuda::store(x_grad + row * sequences.width + i * N, gradient);
    }
  }
};

template <typename Args>
Segments sequences_of(const Args& args) {
  return {Indices(args.offsets), args.S, args.N, args.x.extent(1, args.x.rank())};
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T, typename I>
void sequence_pool(const CudaContext& ctx, const SequencePoolArgs<T, I>& args) {
  using kernels::PoolType;
  const kernels::Segments sequences = kernels::sequences_of(args);
  const PoolType type = args.pool_type;
  if (type == PoolType::kFirst || type == PoolType::kLast) {
    const kernels::PickRow pick{sequences.offsets, type == PoolType::kLast,
                                kernels::bytes_of(args.x), kernels::bytes_of(args.out),
                                sequences.width * Index{sizeof(T)}};
    return kernels::copy_rows(ctx, args.S, pick.bytes, {pick.x, pick.out}, pick);
  }
  kernels::with_lanes<T>(sequences.width, {args.x.data(), args.out.data()}, [&]<int N>() {
    const kernels::PoolRows<T, N> job{type, args.x.data(), args.out.data(), sequences.width};
    type == PoolType::kMax ? kernels::reduce_segments<cuda::Picking<true>>(ctx, sequences, job)
                           : kernels::reduce_segments<cuda::Summing>(ctx, sequences, job);
  });
}

template <typename T, typename I>
void sequence_pool_grad(const CudaContext& ctx, const SequencePoolGradArgs<T, I>& args) {
  const kernels::Segments sequences = kernels::sequences_of(args);
  const bool is_max = args.pool_type == kernels::PoolType::kMax;
  const Scratch<Acc<T>> shares(ctx, is_max ? args.out.size() : 0);
  const T* x = args.x.data();
  const T* out = args.out.data();
  const T* out_grad = args.out_grad.data();
  T* x_grad = args.x_grad.data();
  kernels::with_lanes<T>(sequences.width, {x, out, out_grad, x_grad}, [&]<int N>() {
    const kernels::ShareMaxima<T, N> maxima{x, out, out_grad, shares.data(), sequences.width};
    if (is_max) kernels::reduce_segments<cuda::Summing>(ctx, sequences, maxima);
    const kernels::RowTeams teams(args.N, sequences.width / N);
    ctx.for_each(teams.threads,
                 kernels::SpreadGradient<T, N>{teams, sequences, args.pool_type, maxima, x_grad});
  });
}

}  // namespace opsmith::ops
