// Sums over the channels of a tensor, and maps with terms for each channel. The order of the
// additions depends on the shape alone, so every thread count gives the same bits.
#pragma once

#include "common/vectors.h"
#include "norm/channel_terms.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

// A dense tensor seen as [outer, channels, inner], which is not empty.
//
// A long `inner` is taken as runs of one channel. Otherwise the tensor is taken as a matrix in
// which each column belongs to one channel; its last row may be short.
template <typename T>
class Channels {
 public:
  using A = Acc<T>;

  Channels(const CpuContext& ctx, Index outer, Index channels, Index inner)
      : ctx_(ctx), outer_(outer), channels_(channels), inner_(inner), width_(channels * inner) {
    while (!by_runs() && width_ < kLeastWidth) width_ *= 2;
  }

  // With a null `gradient`, these are the sums for the statistics.
  void sum(const T* x, const T* gradient, const double* shifts, ChannelSums* sums) const {
    for (Index c = 0; c < channels_; ++c) sums[c] = {};
    const auto run = [&](const auto& terms) {
      by_runs() ? sum_runs(terms, shifts, sums) : sum_columns(terms, shifts, sums);
    };
    gradient == nullptr ? run(Summands<false>{x, x}) : run(Summands<true>{x, gradient});
  }

  // The terms that go with a null `x` or `gradient` are left out.
  void map(const T* x, const T* gradient, const ChannelTerms<A>* terms, T* out) const {
    const auto run = [&](const auto& result) {
      by_runs() ? map_runs(result, terms, out) : map_columns(result, terms, out);
    };
    if (gradient == nullptr) return run(Result<true, false>{x, x});
    x == nullptr ? run(Result<false, true>{x, gradient}) : run(Result<true, true>{x, gradient});
  }

 private:
  using V = Vector<T>;
  using Wide = Vector<double>;
  static constexpr int kN = simd::kLanes<T>;
  static constexpr int kWide = simd::kLanes<double>;
  static constexpr Index kLeastRun = 40;
  static constexpr Index kLeastWidth = 128;
  static constexpr Index kStrip = 512;
  static constexpr Index kPartSize = 16384;
  static constexpr Index kTasks = 64;

  struct WideSums {
    Wide plain{0};
    Wide weighted{0};
  };

  template <bool kIsGradient>
  struct Summands {
    const T* x;
    const T* gradient;

    // Adds the first `count` of the vector at `at`.
    OPSMITH_INLINE void add(WideSums& sums, Index at, Wide shift, Index count = kWide) const {
      const auto load = [&](const T* from) {
        if (count >= kWide) return simd::cast<double>(simd::load<kWide>(from + at));
        return simd::cast<double>(simd::load<kWide>(from + at, count, 0));
      };
      Wide centred = load(x) - shift;
      if (count < kWide) {
        const auto is_inside = simd::iota<double, kWide>() < static_cast<double>(count);
        centred = simd::where(is_inside, centred, Wide(0));
      }
      const Wide factor = kIsGradient ? load(gradient) : centred;
      sums = {sums.plain + factor, simd::fma(factor, centred, sums.weighted)};
    }
  };

  template <bool kHasX, bool kHasGradient>
  struct Result {
    const T* x;
    const T* gradient;

    OPSMITH_INLINE V operator()(Index at, const ChannelTerms<V>& t, Index count = kN) const {
      if constexpr (!kHasX) {
        return load_up_to(gradient + at, count) * t.gain;
      } else {
        const V value = simd::fma(load_up_to(x + at, count) - t.centre, t.scale, t.shift);
        return kHasGradient ? simd::fma(load_up_to(gradient + at, count), t.gain, value) : value;
      }
    }
  };

  bool by_runs() const { return inner_ >= kLeastRun; }
  Index size() const { return outer_ * channels_ * inner_; }

  // Calls body(column, channel) for each column of the matrix.
  template <typename Body>
  void each_column(const Body& body) const {
    for (Index column = 0; column < width_;) {
      for (Index c = 0; c < channels_; ++c) {
        for (Index i = 0; i < inner_; ++i) body(column++, c);
      }
    }
  }

  // Sums the elements from `begin` to `end` of one channel.
  template <typename Terms>
  [[gnu::noinline, gnu::flatten]] ChannelSums sum_part(const Terms terms, Index channel,
                                                       Index begin, Index end, double shift) const {
    constexpr Index kChains = 4;
    WideSums sums[kChains];
    for (Index image = begin / inner_; image * inner_ < end; ++image) {
      const Index start = (image * channels_ + channel) * inner_;
      const Index stop = start + least(end - image * inner_, inner_);
      Index at = start + most(begin - image * inner_, 0);
      for (; at + kChains * kWide <= stop; at += kChains * kWide) {
        unroll<kChains>([&](Index i) { terms.add(sums[i], at + i * kWide, Wide(shift)); });
      }
      for (; at + kWide <= stop; at += kWide) terms.add(sums[0], at, Wide(shift));
      if (stop - at > 2) {
        terms.add(sums[1], at, Wide(shift), stop - at);
      } else {
        for (; at < stop; ++at) terms.add(sums[1], at, Wide(shift), 1);
      }
    }
    unroll<kChains - 1>([&](Index i) {
      sums[0] = {sums[0].plain + sums[i + 1].plain, sums[0].weighted + sums[i + 1].weighted};
    });
    return {simd::reduce_sum(sums[0].plain), simd::reduce_sum(sums[0].weighted)};
  }

  template <typename Terms>
  void sum_runs(const Terms& terms, const double* shifts, ChannelSums* sums) const {
    const Index count = outer_ * inner_;
    const Index part_size = even_piece(count, kPartSize);
    const Index parts = ceil_div(count, part_size);
    const Scratch<ChannelSums> partial(ctx_, parts * channels_);
    ctx_.parallel_for(parts * channels_, 2 * part_size, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Index c = i % channels_;
        const Index first = i / channels_ * part_size;
        partial[i] = sum_part(terms, c, first, least(first + part_size, count), shifts[c]);
      }
    });
    for (Index i = 0; i < parts * channels_; ++i) sums[i % channels_] += partial[i];
  }

  // Sums `cols` columns over `rows` rows from the element `first` on. A few rows at a time, from
  // end to end, let the CPU prefetch them.
  template <typename Terms>
  [[gnu::noinline, gnu::flatten]] void sum_strip(const Terms terms, Index first, Index rows,
                                                 Index cols, const double* shifts,
                                                 WideSums* sums) const {
    constexpr Index kBand = 8;
    const Index width = width_;
    for (Index row = 0; row < rows; row += kBand) {
      const Index band = least(kBand, rows - row);
      for (Index col = 0; col < cols; col += kWide) {
        const Index at = first + row * width + col;
        const Wide shift = simd::load<kWide>(shifts + col);
        WideSums some;
        if (band == kBand && col + kWide <= cols) {
          unroll<kBand>([&](Index i) { terms.add(some, at + i * width, shift); });
        } else {
          for (Index i = 0; i < band; ++i) terms.add(some, at + i * width, shift, cols - col);
        }
        WideSums& all = sums[col / kWide];
        all = {all.plain + some.plain, all.weighted + some.weighted};
      }
    }
  }

  template <typename Terms>
  void sum_columns(const Terms& terms, const double* shifts, ChannelSums* sums) const {
    const Index rows = size() / width_;
    const Index strips = ceil_div(width_, kStrip);
    const Index vectors = ceil_div(width_, kWide);
    const Index parts = most(least(rows / 64, ceil_div(kTasks, strips)), 1);
    const Scratch<double> spread(ctx_, vectors * kWide);
    simd::store(&spread[(vectors - 1) * kWide], Wide(0));
    each_column([&](Index column, Index c) { spread[column] = shifts[c]; });
    const Scratch<WideSums> partial(ctx_, parts * vectors);
    ctx_.parallel_for(parts * strips, 2 * size() / (parts * strips), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Index part = i / strips;
        const Index col = i % strips * kStrip;
        const Index cols = least(kStrip, width_ - col);
        const Index row = rows * part / parts;
        WideSums* own = &partial[part * vectors + col / kWide];
        for (Index v = 0; v * kWide < cols; ++v) own[v] = {};
        sum_strip(terms, row * width_ + col, rows * (part + 1) / parts - row, cols, &spread[col],
                  own);
        if (part > 0) continue;
        const Index last = rows * width_ + col;
        sum_strip(terms, last, /*rows=*/1, least(cols, size() - last), &spread[col], own);
      }
    });
    for (Index part = 1; part < parts; ++part) {
      for (Index v = 0; v < vectors; ++v) {
        const WideSums& more = partial[part * vectors + v];
        partial[v] = {partial[v].plain + more.plain, partial[v].weighted + more.weighted};
      }
    }
    each_column([&](Index column, Index c) {
      sums[c].plain += partial[column / kWide].plain.raw[column % kWide];
      sums[c].weighted += partial[column / kWide].weighted.raw[column % kWide];
    });
  }

  // Calls body(period, first, last) on the threads, to cover the tensor in periods of `length`.
  template <typename Body>
  void each_period(Index length, const Body& body) const {
    constexpr Index kChunk = 1024;
    ctx_.parallel_for(ceil_div(size(), kChunk), 2 * kChunk, [&](Index begin, Index end) {
      const Index stop = least(end * kChunk, size());
      for (Index at = begin * kChunk, period = at / length; at < stop; at = ++period * length) {
        body(period, at, least((period + 1) * length, stop));
      }
    });
  }

  template <typename Terms, typename Value>
  OPSMITH_INLINE static void map_span(const Value& result, Index first, Index last, T* out,
                                      const Terms& terms_at) {
    Index at = first;
    for (; at + kN <= last; at += kN) simd::store(out + at, result(at, terms_at(at)));
    if (at < last) store_up_to(out + at, result(at, terms_at(at), last - at), last - at);
  }

  template <typename Value>
  void map_runs(const Value& result, const ChannelTerms<A>* terms, T* out) const {
    each_period(
        inner_, [&](Index run, Index first, Index last) __attribute__((flatten)) {
          const ChannelTerms<A>& t = terms[run % channels_];
          const ChannelTerms<V> same{V(t.centre), V(t.scale), V(t.shift), V(t.gain)};
          map_span(Value(result), first, last, out, [&](Index /*at*/) { return same; });
        });
  }

  template <typename Value>
  void map_columns(const Value& result, const ChannelTerms<A>* terms, T* out) const {
    const Index stride = round_up(width_, kN) + kN;
    const Scratch<A> table(ctx_, 4 * stride);
    __builtin_memset(table.data(), 0, 4 * stride * sizeof(A));
    each_column([&](Index column, Index c) {
      A* to = &table[column];
      to[0] = terms[c].centre, to[stride] = terms[c].scale;
      to[2 * stride] = terms[c].shift, to[3 * stride] = terms[c].gain;
    });
    each_period(
        width_, [&](Index row, Index first, Index last) __attribute__((flatten)) {
          const auto terms_at = [columns = table.data(), start = row * width_, stride](Index at) {
            const auto load = [&](Index i) {
              return simd::load<kN>(columns + i * stride + (at - start));
            };
            return ChannelTerms<V>{load(0), load(1), load(2), load(3)};
          };
          map_span(Value(result), first, last, out, terms_at);
        });
  }

  const CpuContext& ctx_;
  Index outer_;
  Index channels_;
  Index inner_;
  Index width_;
};

}  // namespace opsmith::kernels
