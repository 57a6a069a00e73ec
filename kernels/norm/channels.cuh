// Sums over the channels of a tensor, and maps with terms for each channel. The order of the
// additions depends only on the shape and the alignment.
#pragma once

#include "norm/channel_terms.h"
#include "opsmith/cuda/reduction.h"

namespace opsmith::kernels {

// Shares a tensor seen as [outer, channels, inner] among the threads, so that the N lanes of each
// keep to their channels.
//
// With a long `inner`, a block takes a part of one channel. Otherwise the tensor is a matrix of
// `outer` rows, and a block takes a part of the rows in a strip of the columns.
template <int N>
struct ChannelWalk {
  static constexpr Index kLeastRun = 128;
  static constexpr Index kLeastSteps = 8;

  Index outer;
  Index channels;
  OpsmithDivisor inner;
  bool by_runs;
  int threads = cuda::kThreads;
  int across = 1;         // The threads side by side in a strip.
  OpsmithDivisor strips;  // Or channels.
  Index parts;

  ChannelWalk(Index outer_size, Index channel_count, Index inner_size)
      : outer(outer_size),
        channels(channel_count),
        inner(cuda::divisor(inner_size)),
        by_runs(inner_size >= kLeastRun) {
    Index steps = 0;
    if (by_runs) {
      const Index vectors = outer * inner_size / N;
      threads = cuda::power_of_two(most(vectors / kLeastSteps, cuda::kWarp), cuda::kThreads);
      strips = cuda::divisor(channels);
      steps = vectors / threads;
    } else {
      const int down = cuda::power_of_two(outer / kLeastSteps, cuda::kThreads / cuda::kWarp);
      across = cuda::power_of_two(width() / N, cuda::kThreads / down);
      strips = cuda::divisor(ceil_div(width() / N, across));
      steps = outer * across / threads;
    }
    // A block of columns leaves many partial sums, and a block of runs only one.
    const Index blocks = by_runs ? 8192 : 2048;
    parts = most(least(steps / kLeastSteps, blocks / strips.value), 1);
  }

  static bool divides(Index channels, Index inner) {
    return (inner >= kLeastRun ? inner : channels * inner) % N == 0;
  }

  cuda::Launch launch() const { return {parts * strips.value, threads}; }
  OPSMITH_HOST_DEVICE Index width() const { return channels * inner.value; }
  // How many partial sums each channel has in each part.
  OPSMITH_HOST_DEVICE Index pieces() const { return by_runs ? 1 : inner.value; }

  __device__ Index part() const { return cuda::quotient(cuda::block(), strips); }
  __device__ Index strip() const { return cuda::block() - part() * strips.value; }
  __device__ Index column() const {
    return (strip() * across + (cuda::thread() & (across - 1))) * N;
  }

  __device__ Index channel(int lane) const {
    return by_runs ? strip() : least(cuda::quotient(column() + lane, inner), channels - 1);
  }

  // Calls use(at, fetch(at)) for each of this thread's vectors, with several fetches under way.
  template <typename Fetch, typename Use>
  __device__ void each(const Fetch& fetch, const Use& use) const {
    constexpr int kAhead = 4;
    const Index down = threads / across;
    const Index step = by_runs ? parts * threads * N : parts * down;
    const Index end = by_runs ? outer * inner.value : column() < width() ? outer : 0;
    const Index start = by_runs ? strip() * inner.value : column();
    const Index gap = by_runs ? width() - inner.value : width();
    const auto offset = [&](Index i) {
      return start + (by_runs ? i + cuda::quotient(i, inner) * gap : i * gap);
    };
    Index i =
        by_runs ? (part() * threads + cuda::thread()) * N : part() * down + cuda::thread() / across;
    for (; i + (kAhead - 1) * step < end; i += kAhead * step) {
      Index offsets[kAhead];
      decltype(fetch(i)) fetched[kAhead];
      OPSMITH_UNROLL()
      for (int k = 0; k < kAhead; ++k) fetched[k] = fetch(offsets[k] = offset(i + k * step));
      OPSMITH_UNROLL()
      for (int k = 0; k < kAhead; ++k) use(offsets[k], fetched[k]);
    }
    OPSMITH_UNROLL(1)
    for (; i < end; i += step) use(offset(i), fetch(offset(i)));
  }
};

template <typename T, int N>
struct Operands {
  cuda::Vec<Acc<T>, N> x;
  cuda::Vec<Acc<T>, N> gradient;
};

// A null `x` or `gradient` gives zeros.
template <typename T, int N>
struct FetchOperands {
  const T* x;
  const T* gradient;

  __device__ Operands<T, N> operator()(Index at) const {
    const cuda::Vec<Acc<T>, N> none(0);
    return {x == nullptr ? none : cuda::load<N>(x + at),
            gradient == nullptr ? none : cuda::load<N>(gradient + at)};
  }
};

// What the sums of a channel are taken about: its mean if one is known, else its first element.
template <typename T>
struct Shifts {
  const double* means;
  const T* x;
  Index inner;

  __device__ double operator[](Index c) const {
    return means != nullptr ? means[c] : shift_near(static_cast<Acc<T>>(x[c * inner]));
  }
};

template <typename T, int N>
struct SumParts {
  ChannelWalk<N> walk;
  FetchOperands<T, N> fetch;
  Shifts<T> shifts;
  ChannelSums* partial;  // By part, channel and piece.

  __device__ void operator()() const {
    double own[N];
    ChannelSums sums[N];
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) own[i] = shifts[walk.channel(i)];
    walk.each(fetch, [&](Index /*at*/, const Operands<T, N>& values) {
      OPSMITH_UNROLL()
      for (int i = 0; i < N; ++i) {
        const double centred = values.x[i] - own[i];
        const double factor = fetch.gradient == nullptr ? centred : values.gradient[i];
        sums[i] += {factor, factor * centred};
      }
    });
    walk.by_runs ? store_run(sums) : store_columns(sums);
  }

  __device__ void store_run(ChannelSums (&sums)[N]) const {
    OPSMITH_UNROLL()
    for (int i = 1; i < N; ++i) sums[0] += sums[i];
    cuda::Team team(walk.threads);
    const ChannelSums all{team.reduce<cuda::Summing>(sums[0].plain),
                          team.reduce<cuda::Summing>(sums[0].weighted)};
    if (cuda::thread() == 0) partial[cuda::block()] = all;
  }

  __device__ void store_columns(const ChannelSums (&sums)[N]) const {
    auto* shared = cuda::shared_memory<ChannelSums>();
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) shared[cuda::thread() * N + i] = sums[i];
    __syncthreads();
    const int cols = walk.across * N;
    for (int col = cuda::thread(); col < cols; col += cuda::kThreads) {
      ChannelSums all;
      for (int at = col; at < cuda::kThreads * N; at += cols) all += shared[at];
      const Index column = walk.strip() * cols + col;
      if (column < walk.width()) partial[walk.part() * walk.width() + column] = all;
    }
  }
};

// Adds up the parts of each channel, and calls finish(channel, sums).
template <typename Finish>
struct SumChannels {
  const ChannelSums* partial;
  Index channels;
  Index count;  // Of the partial sums of a channel.
  OpsmithDivisor pieces;
  int width;
  Finish finish;

  __device__ void operator()() const {
    cuda::Team team(width);
    const Index c = cuda::block() * (cuda::kThreads / width) + team.index();
    ChannelSums own;
    for (Index i = team.lane(); i < count && c < channels; i += width) {
      Index part = i;
      const Index piece = cuda::take_remainder(part, pieces);
      own += partial[(part * channels + c) * pieces.value + piece];
    }
    const ChannelSums all{team.reduce<cuda::Summing>(own.plain),
                          team.reduce<cuda::Summing>(own.weighted)};
    if (c < channels && team.lane() == 0) finish(c, all);
  }
};

template <typename T, int N>
struct MapChannels {
  ChannelWalk<N> walk;
  FetchOperands<T, N> fetch;
  const ChannelTerms<Acc<T>>* terms;
  T* out;

  __device__ void operator()() const {
    ChannelTerms<Acc<T>> own[N];
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) own[i] = terms[walk.channel(i)];
    walk.each(fetch, [&](Index at, const Operands<T, N>& values) {
      cuda::Vec<Acc<T>, N> results(0);
      OPSMITH_UNROLL()
      for (int i = 0; i < N; ++i) {
        if (fetch.x != nullptr)
          results[i] = (values.x[i] - own[i].centre) * own[i].scale + own[i].shift;
        if (fetch.gradient != nullptr) results[i] += values.gradient[i] * own[i].gain;
      }
      cuda::store(out + at, results);
    });
  }
};

// A dense tensor seen as [outer, channels, inner], which is not empty.
template <typename T>
struct DeviceChannels {
  const CudaContext& ctx;
  Index outer;
  Index channels;
  Index inner;

  // Calls finish(channel, sums) on the device. With a null `gradient`, these are the sums for the
  // statistics.
  template <typename Finish>
  void sum(const Shifts<T>& shifts, const T* gradient, const Finish& finish) const {
    is_vectorised(shifts.x, gradient, nullptr) ? sum_by<kN>(shifts, gradient, finish)
                                               : sum_by<1>(shifts, gradient, finish);
  }

  // The terms that go with a null `x` or `gradient` are left out.
  void map(const T* x, const T* gradient, const ChannelTerms<Acc<T>>* terms, T* out) const {
    is_vectorised(x, gradient, out) ? map_by<kN>(x, gradient, terms, out)
                                    : map_by<1>(x, gradient, terms, out);
  }

 private:
  // More lanes would need too many registers for their sums.
  static constexpr int kN = cuda::kLanes<Acc<T>>;

  bool is_vectorised(const T* a, const T* b, const T* c) const {
    return ChannelWalk<kN>::divides(channels, inner) && cuda::is_aligned<kN>(a) &&
           cuda::is_aligned<kN>(b) && cuda::is_aligned<kN>(c);
  }

  template <int N, typename Finish>
  void sum_by(const Shifts<T>& shifts, const T* gradient, const Finish& finish) const {
    const ChannelWalk<N> walk(outer, channels, inner);
    const Index count = walk.parts * walk.pieces();
    const Scratch<ChannelSums> partial(ctx, channels * count);
    cuda::Launch shape = walk.launch();
    shape.shared_bytes = walk.by_runs ? 0 : cuda::kThreads * N * int{sizeof(ChannelSums)};
    ctx.launch(shape, SumParts<T, N>{walk, {shifts.x, gradient}, shifts, partial.data()});
    const int width = cuda::power_of_two(count / 2, cuda::kThreads);
    ctx.launch({ceil_div(channels, cuda::kThreads / width)},
               SumChannels<Finish>{partial.data(), channels, count, cuda::divisor(walk.pieces()),
                                   width, finish});
  }

  template <int N>
  void map_by(const T* x, const T* gradient, const ChannelTerms<Acc<T>>* terms, T* out) const {
    const ChannelWalk<N> walk(outer, channels, inner);
    ctx.launch(walk.launch(), MapChannels<T, N>{walk, {x, gradient}, terms, out});
  }
};

}  // namespace opsmith::kernels
