// Reduces segments of rows, of any lengths, always in the same order.
//
// Each aligned run of 32 rows that lies within one segment is reduced first, then each run of 32 of
// those, and so on. A segment is then a few terms of each level, so no thread has a long loop, and
// the error of a sum grows with the logarithm of its length.
#pragma once

#include "common/indices.cuh"
#include "opsmith/cuda/reduction.h"

namespace opsmith::kernels {

// Segment `i` has the rows from offsets[i] to offsets[i + 1].
struct Segments {
  Indices offsets;
  Index count;
  Index rows;
  Index width;
};

namespace detail {

inline constexpr int kRunBits = 5;
inline constexpr Index kRun = Index{1} << kRunBits;

template <typename Kind, typename Job>
struct SegmentPass {
  using Vector = typename Job::Vector;
  using A = typename Vector::Element;
  static constexpr int kN = Vector::kSize;

  Segments segments;
  Job job;
  OpsmithDivisor vectors;  // In a row.
  A* partials;             // The terms of each level above the rows, one level after another.
  int top;                 // The highest level that has been made.

  __device__ A* terms_of(int level) const {
    Index before = 0;
    for (int below = 1; below < level; ++below) before += segments.rows >> (kRunBits * below);
    return partials + before * segments.width;
  }

  __device__ static void combine(Vector& total, const Vector& term) {
    OPSMITH_UNROLL()
    for (int i = 0; i < kN; ++i) total[i] = Kind::combine(total[i], term[i]);
  }

  __device__ void fold(Vector& total, int level, Index segment, Index begin, Index end,
                       Index column) const {
    if (level == 0) {
      OPSMITH_UNROLL(4)
      for (Index row = begin; row < end; ++row) combine(total, job.load(segment, row, column));
      return;
    }
    const A* terms = terms_of(level) + column;
    OPSMITH_UNROLL(4)
    for (Index i = begin; i < end; ++i) combine(total, cuda::load<kN>(terms + i * segments.width));
  }
};

// Makes level top + 1.
template <typename Kind, typename Job>
struct ReduceRuns : SegmentPass<Kind, Job> {
  __device__ void operator()(Index run) const {
    using Vector = typename Job::Vector;
    const Index column = cuda::take_remainder(run, this->vectors) * Vector::kSize;
    const int shift = kRunBits * (this->top + 1);
    const Segments& all = this->segments;
    const Index segment = all.offsets.segment_of(run << shift, all.count);
    if (all.offsets[segment + 1] < (run + 1) << shift) return;
    Vector total(Kind::template identity<typename Vector::Element>());
    this->fold(total, this->top, segment, run * kRun, (run + 1) * kRun, column);
    cuda::store(this->terms_of(this->top + 1) + run * all.width + column, total);
  }
};

template <typename Kind, typename Job>
struct FinishSegments : SegmentPass<Kind, Job> {
  __device__ void operator()(Index segment) const {
    using Vector = typename Job::Vector;
    const Index column = cuda::take_remainder(segment, this->vectors) * Vector::kSize;
    Index begin = this->segments.offsets[segment];
    Index end = this->segments.offsets[segment + 1];
    const Index count = end - begin;
    Vector total(Kind::template identity<typename Vector::Element>());
    for (int level = 0; begin < end; ++level) {
      // The next level has the whole runs in the middle.
      const Index low = level == this->top ? end : least(round_up(begin, kRun), end);
      const Index high = most(end / kRun * kRun, low);
      OPSMITH_UNROLL(1)
      for (int side = 0; side < 2; ++side) {
        this->fold(total, level, segment, side == 0 ? begin : high, side == 0 ? low : end, column);
      }
      begin = low / kRun;
      end = high / kRun;
    }
    this->job.store(segment, column, count, total);
  }
};

}  // namespace detail

// `Kind` is one of those in opsmith/cuda/reduction.h. A Job has a `Vector` type, whose size divides
// the width; load(segment, row, column), which gives one; and store(segment, column, rows, result).
template <typename Kind, typename Job>
void reduce_segments(const CudaContext& ctx, const Segments& segments, const Job& job) {
  using Pass = detail::SegmentPass<Kind, Job>;
  constexpr Index kMostOnTop = 128;
  if (segments.width == 0) return;
  const Index vectors = segments.width / Pass::kN;
  const Scratch<typename Pass::A> partials(ctx,
                                           segments.rows / (detail::kRun - 1) * segments.width);
  Pass pass{segments, job, cuda::divisor(vectors), partials.data(), 0};
  for (Index terms = segments.rows; terms > kMostOnTop; ++pass.top) {
    terms /= detail::kRun;
    ctx.for_each(terms * vectors, detail::ReduceRuns<Kind, Job>{pass});
  }
  ctx.for_each(segments.count * vectors, detail::FinishSegments<Kind, Job>{pass});
}

}  // namespace opsmith::kernels
