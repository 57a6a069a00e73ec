// The commonest pooling, which halves images of even size. A thread takes N windows side by side,
// with one access for each of their two rows.
#pragma once

#include "image/pool_window.h"
#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::kernels {

template <typename T>
struct Halving {
  using Element = T;

  bool is_max;
  const T* x;
  T* out;

  template <int N>
  bool is_aligned() const {
    return cuda::is_aligned<2 * N>(x) && cuda::is_aligned<N>(out);
  }

  template <int N>
  __device__ void run(Index top, Index bottom, Index output) const {
    const auto upper = cuda::load<2 * N>(x + top);
    const auto lower = cuda::load<2 * N>(x + bottom);
    const auto both = is_max ? cuda::maximum(upper, lower) : upper + lower;
    cuda::Vec<Acc<T>, N> results;
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) {
      results[i] = is_max ? cuda::scalar::maximum(both[2 * i], both[2 * i + 1])
                          : (both[2 * i] + both[2 * i + 1]) * Acc<T>{0.25};
    }
    cuda::store(out + output, results);
  }
};

template <typename T>
struct HalvingGrad {
  using Element = T;

  bool is_max;
  const T* x;
  const T* out_grad;
  T* x_grad;

  template <int N>
  bool is_aligned() const {
    return cuda::is_aligned<2 * N>(x) && cuda::is_aligned<N>(out_grad) &&
           cuda::is_aligned<2 * N>(x_grad);
  }

  template <int N>
  __device__ void run(Index top, Index bottom, Index output) const {
    using Row = cuda::Vec<Acc<T>, 2 * N>;
    const auto upstream = cuda::load<N>(out_grad + output);
    Row rows[2] = {Row(0), Row(0)};
    if (is_max) rows[0] = cuda::load<2 * N>(x + top), rows[1] = cuda::load<2 * N>(x + bottom);
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) {
      Acc<T> best = rows[0][2 * i];
      int found = 0;
      OPSMITH_UNROLL()
      for (int tap = 1; tap < 4; ++tap) {
        const Acc<T> value = rows[tap / 2][2 * i + tap % 2];
        if (displaces(value, best)) best = value, found = tap;
      }
      OPSMITH_UNROLL()
      for (int tap = 0; tap < 4; ++tap) {
        rows[tap / 2][2 * i + tap % 2] =
            is_max ? (tap == found ? upstream[i] : 0) : upstream[i] * Acc<T>{0.25};
      }
    }
    cuda::store(x_grad + top, rows[0]);
    cuda::store(x_grad + bottom, rows[1]);
  }
};

template <int N, typename Job>
struct HalvingStrips {
  Job job;
  OpsmithDivisor width;  // Of the output.

  __device__ void operator()(Index strip) const {
    const Index output = strip * N;
    const Index top = 2 * (output + cuda::quotient(output, width) * width.value);
    job.template run<N>(top, top + 2 * width.value, output);
  }
};

// Runs the job if the shape and the addresses allow it.
template <typename Job, int N = cuda::kLanes<typename Job::Element> / 2>
bool try_halving(const CudaContext& ctx, const PlaneShape& s, const Job& job) {
  if (!s.y.halves() || !s.x.halves()) return false;
  if (s.x.out % N != 0 || !job.template is_aligned<N>()) {
    if constexpr (N > 1) return try_halving<Job, N / 2>(ctx, s, job);
    return false;
  }
  ctx.for_each(s.planes * s.out_pixels() / N, HalvingStrips<N, Job>{job, cuda::divisor(s.x.out)});
  return true;
}

}  // namespace opsmith::kernels
