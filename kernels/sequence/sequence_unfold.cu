#include "ops/sequence_unfold.h"

#include "common/rows.cuh"
#include "common/segments.cuh"

namespace opsmith::kernels {

struct Windows {
  template <typename Args>
  explicit Windows(const Args& args)
      : offsets(args.offsets),
        sequences(args.S),
        length(cuda::divisor(args.length)),
        first(args.first),
        before(args.before) {}

  Indices offsets;
  Index sequences;
  OpsmithDivisor length;
  Index first;
  Index before;
};

// Each row of the result is `length` rows to copy.
struct UnfoldRow {
  Windows windows;
  const char* x;
  const char* padding;
  char* out;
  Index bytes;

  __device__ RowMove operator()(Index i) const {
    Index row = i;
    const Index tap = cuda::take_remainder(row, windows.length);
    const Index at = row + windows.first + tap;
    const Index sequence = windows.offsets.segment_of(row, windows.sequences);
    const Index low = windows.offsets[sequence];
    const Index high = windows.offsets[sequence + 1];
    if (at >= low && at < high) return {x + at * bytes, out + i * bytes};
    const Index pad = windows.before + at - (at < low ? low : high);
    return {padding == nullptr ? nullptr : padding + pad * bytes, out + i * bytes};
  }
};

template <typename T, int N>
struct Fold {
  using Vector = cuda::Vec<Acc<T>, N>;

  Windows windows;
  RowTeams teams;
  const T* out_grad;
  T* x_grad;
  T* padding_grad;
  Index width;

  // From where `tap` of a window holds row `at`, which may lie outside its sequence; or zeros.
  __device__ Vector use_of(Index low, Index high, Index at, Index tap, Index column) const {
    const Index row = at - windows.first - tap;
    if (row < low || row >= high) return Vector(0);
    return cuda::load<N>(out_grad + (row * windows.length.value + tap) * width + column);
  }

  // The gradient of x.
  __device__ void operator()(Index row) const {
    const Index first = cuda::take_remainder(row, teams.team);
    const Index sequence = windows.offsets.segment_of(row, windows.sequences);
    const Index low = windows.offsets[sequence];
    const Index high = windows.offsets[sequence + 1];
    for (Index i = first; i < teams.items; i += teams.team.value) {
      Vector total(0);
      for (Index tap = 0; tap < windows.length.value; ++tap) {
        total = total + use_of(low, high, row, tap, i * N);
      }
      cuda::store(x_grad + row * width + i * N, total);
    }
  }

  // The gradient of the padding, as a Job: each of its rows has a term for each sequence and tap.
  __device__ Vector load(Index pad, Index term, Index column) const {
    const Index tap = cuda::take_remainder(term, windows.length);
    const Index sequence = term - pad * windows.sequences;
    const Index low = windows.offsets[sequence];
    const Index high = windows.offsets[sequence + 1];
    return use_of(low, high, (pad < windows.before ? low : high) + pad - windows.before, tap,
                  column);
  }
  __device__ void store(Index pad, Index column, Index /*terms*/, const Vector& total) const {
    cuda::store(padding_grad + pad * width + column, total);
  }
};

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T, typename I>
void sequence_unfold(const CudaContext& ctx, const SequenceUnfoldArgs<T, I>& args) {
  using kernels::bytes_of;
  const kernels::UnfoldRow unfold{kernels::Windows(args), bytes_of(args.x), bytes_of(args.padding),
                                  bytes_of(args.out), args.D * Index{sizeof(T)}};
  kernels::copy_rows(ctx, args.N * args.length, unfold.bytes,
                     {unfold.x, unfold.padding, unfold.out}, unfold);
}

template <typename T, typename I>
void sequence_unfold_grad(const CudaContext& ctx, const SequenceUnfoldGradArgs<T, I>& args) {
  const T* out_grad = args.out_grad.data();
  T* x_grad = args.x_grad ? args.x_grad.data() : nullptr;
  T* padding_grad = args.padding_grad ? args.padding_grad.data() : nullptr;
  kernels::with_lanes<T>(args.D, {out_grad, x_grad, padding_grad}, [&]<int N>() {
    const kernels::Fold<T, N> fold{
        kernels::Windows(args), {args.N, args.D / N}, out_grad, x_grad, padding_grad, args.D};
    if (x_grad != nullptr) ctx.for_each(fold.teams.threads, fold);
    if (padding_grad == nullptr) return;
    const Index pads = args.before + args.after;
    const Index terms = args.S * args.length;
    kernels::reduce_segments<cuda::Summing>(
        ctx, {kernels::Indices::multiples_of(terms), pads, pads * terms, args.D}, fold);
  });
}

}  // namespace opsmith::ops
