// Slides a window over many planes at once, with a plane in each lane of a vector. Whatever the
// size of the images, their stride and their padding, every load is then one whole, aligned vector.
#pragma once

#include "common/vectors.h"
#include "image/window.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

template <int kSpan = 1, typename A, int N>
OPSMITH_INLINE void transpose_vectors(simd::Vec<A, N> (&lines)[N]) {
  if constexpr (kSpan < N) {
    unroll<N / 2>([&](Index pair) {
      const Index i = pair / kSpan * 2 * kSpan + pair % kSpan;
      const auto first = lines[i];
      lines[i] = shuffle<swapped_lane<N, kSpan, 0>>(first, lines[i + kSpan]);
      lines[i + kSpan] = shuffle<swapped_lane<N, kSpan, 1>>(first, lines[i + kSpan]);
    });
    transpose_vectors<2 * kSpan>(lines);
  }
}

// Sets to[slots[i]] to element `i` of each row. Lanes past the last row repeat it.
template <typename T>
[[gnu::noinline, gnu::flatten]] void rows_to_lanes(const T* from, Index stride, Index rows,
                                                   Index count, Vector<T>* to, const Index* slots) {
  constexpr int kN = simd::kLanes<T>;
  const T* starts[kN];
  unroll<kN>([&](Index i) { starts[i] = from + least(i, rows - 1) * stride; });
  Vector<T> lines[kN];
  for (Index next = 0; next < count && count >= kN; next += kN) {
    const Index at = least(next, count - kN);
    unroll<kN>([&](Index i) { lines[i] = simd::load<kN>(starts[i] + at); });
    transpose_vectors(lines);
    unroll<kN>([&](Index i) { to[slots[at + i]] = lines[i]; });
  }
  if (count >= kN) return;
  unroll<kN>([&](Index i) { lines[i] = load_first(starts[i], count); });
  transpose_vectors(lines);
  unroll<kN>([&](Index i) {
    if (i < count) to[slots[i]] = lines[i];
  });
}

template <typename T>
[[gnu::noinline, gnu::flatten]] void lanes_to_rows(const Vector<T>* from, const Index* slots, T* to,
                                                   Index stride, Index rows, Index count) {
  constexpr int kN = simd::kLanes<T>;
  Vector<T> lines[kN];
  for (Index next = 0; next < count && count >= kN; next += kN) {
    const Index at = least(next, count - kN);
    unroll<kN>([&](Index i) { lines[i] = from[slots[at + i]]; });
    transpose_vectors(lines);
    unroll<kN>([&](Index i) {
      if (i < rows) simd::store(to + i * stride + at, lines[i]);
    });
  }
  if (count >= kN || count == 0) return;
  Vector<T> few[kN];
  unroll<kN>([&](Index i) { few[i] = from[slots[least(i, count - 1)]]; });
  transpose_vectors(few);
  for (Index i = 0; i < rows; ++i) store_up_to(to + i * stride, few[i], count);
}

template <typename T>
class PlaneLanes {
 public:
  using A = Acc<T>;
  using V = Vector<T>;
  static constexpr int kN = simd::kLanes<T>;
  // So many windows are best computed together. The tables and `outputs` have room for a last
  // group.
  static constexpr int kGroup = 8;

  // Some rows of up to kN planes. Tap `t` of window `i` is `image[windows[i] + taps[t]]`.
  struct Band {
    Index index;
    Range planes;
    Range rows;   // Of the output.
    Range owned;  // The rows of the input whose gradient it gives.
    Index top;    // The row of the input at which `image` starts, and how many it has.
    Index height;
    Index count;  // Of its windows.
    const Index* windows;
    const Index* taps;
    Index origin;  // To be added to those offsets.
    V* image;
    V* outputs;
    V* spare;  // Room for a second image, or for a vector for each tap.
  };

  // Whether enough lanes would be in use, and a band be of a modest size.
  static bool suits(const PlaneShape& s) {
    constexpr Index kMost = Index{1} << 17;
    for (const WindowAxis* a : {&s.y, &s.x}) {
      if (most(most(a->span(), a->stride), most(a->padding, -a->padding)) > kMost) return false;
    }
    const Layout layout(s);
    return 4 * s.planes >= kN && layout.height * layout.pitch <= kMost;
  }

  PlaneLanes(const CpuContext& ctx, const PlaneShape& shape)
      : ctx_(ctx),
        s_(shape),
        layout_(shape),
        most_windows_(round_up(layout_.windows * s_.x.out, kGroup)),
        slots_(ctx, layout_.height * s_.x.size),
        windows_(ctx, most_windows_),
        taps_(ctx, s_.taps()),
        in_order_(ctx, most(most_windows_, s_.taps())) {
    const Index left = most(s_.x.padding, 0);
    const auto grid = [&](Index* to, Index rows, Index cols, Index down, Index across,
                          Index first) {
      for (Index row = 0; row < rows; ++row) {
        for (Index col = 0; col < cols; ++col)
          *to++ = first + row * down * layout_.pitch + col * across;
      }
    };
    grid(slots_.data(), layout_.height, s_.x.size, 1, 1, left);
    grid(windows_.data(), layout_.windows, s_.x.out, s_.y.stride, s_.x.stride, left - s_.x.padding);
    grid(taps_.data(), s_.y.taps, s_.x.taps, s_.y.dilation, s_.x.dilation, 0);
    grid(in_order_.data(), 1, most(most_windows_, s_.taps()), 0, 1, 0);
  }

  const PlaneShape& shape() const { return s_; }
  Index bands() const { return layout_.bands; }
  const Index* in_order() const { return in_order_.data(); }

  // Calls body(band) on the threads. The bands share out the rows of the output, or else those of
  // the input, each with all the windows that touch them. `image` starts as `padding`.
  template <typename Body>
  void each_band(bool by_inputs, A padding, const Body& body) const {
    const Index area = layout_.height * layout_.pitch;
    const Index cost = 20 * (area + most_windows_) + 5 * most_windows_ * s_.taps();
    ctx_.parallel_for(ceil_div(s_.planes, kN) * bands(), cost, [&](Index begin, Index end) {
      const Scratch<V> memory(ctx_, 2 * area + most_windows_);
      fill(memory.data(), area, padding);
      for (Index item = begin; item < end; ++item) {
        Band band = by_inputs ? of_inputs(item % bands()) : of_outputs(item % bands());
        band.planes = {item / bands() * kN, least((item / bands() + 1) * kN, s_.planes)};
        band.count = band.rows.size() * s_.x.out;
        band.windows = windows_.data();
        band.taps = taps_.data();
        band.origin = (s_.y.source(band.rows.begin, 0) - band.top) * layout_.pitch;
        band.image = memory.data();
        band.spare = band.image + area;
        band.outputs = band.spare + area;
        body(band);
      }
    });
  }

  void read_image(const Band& band, const T* x, A padding) const {
    const Range rows = inside(band.top, 1, band.height, s_.y.size);
    const Index pitch = layout_.pitch;
    fill(band.image, rows.begin * pitch, padding);
    fill(band.image + rows.end * pitch, (band.height - rows.end) * pitch, padding);
    if (rows.size() == 0) return;
    rows_to_lanes(x + band.planes.begin * s_.in_pixels() + (band.top + rows.begin) * s_.x.size,
                  s_.in_pixels(), band.planes.size(), rows.size() * s_.x.size,
                  band.image + rows.begin * pitch, slots_.data());
  }

  void clear_image(const Band& band, V* image) const {
    fill(image, band.height * layout_.pitch, 0);
  }

  void write_image(const Band& band, const V* image, T* x) const {
    lanes_to_rows(image + (band.owned.begin - band.top) * layout_.pitch, slots_.data(),
                  x + band.planes.begin * s_.in_pixels() + band.owned.begin * s_.x.size,
                  s_.in_pixels(), band.planes.size(), band.owned.size() * s_.x.size);
  }

  void read_outputs(const Band& band, const T* out) const {
    rows_to_lanes(out + first_output(band), s_.out_pixels(), band.planes.size(), band.count,
                  band.outputs, in_order());
  }

  void write_outputs(const Band& band, T* out) const {
    lanes_to_rows(band.outputs, in_order(), out + first_output(band), s_.out_pixels(),
                  band.planes.size(), band.count);
  }

  // Sets each output to `start`, combined with its taps in turn by step(total, value, tap).
  template <typename Step>
  [[gnu::noinline, gnu::flatten]] static void fold(const Band band, Index taps, V start,
                                                   Step step) {
    for (Index first = 0; first < band.count; first += kGroup) {
      const V* windows[kGroup];
      V totals[kGroup];
      unroll<kGroup>([&](Index i) {
        windows[i] = band.image + band.origin + band.windows[least(first + i, band.count - 1)];
        totals[i] = start;
      });
      for (Index t = 0; t < taps; ++t) {
        const Index at = band.taps[t];
        unroll<kGroup>([&](Index i) { totals[i] = step(totals[i], windows[i][at], t); });
      }
      unroll<kGroup>([&](Index i) { band.outputs[first + i] = totals[i]; });
    }
  }

  // The transpose of a sum: sets each tap of `image` to step(tap's value, output, tap).
  template <typename Step>
  [[gnu::noinline, gnu::flatten]] static void spread(const Band band, Index taps, Step step) {
    for (Index i = 0; i < band.count; ++i) {
      V* window = band.image + band.origin + band.windows[i];
      const V output = band.outputs[i];
      for (Index t = 0; t < taps; ++t) window[band.taps[t]] = step(window[band.taps[t]], output, t);
    }
  }

 private:
  struct Layout {
    Index pitch;  // The width of a padded row.
    Index rows;   // Of the output, in a band.
    Index bands;
    Index owned;    // The rows of the input in a band.
    Index height;   // The most rows that a band's image has.
    Index windows;  // The most rows of windows in a band.

    explicit Layout(const PlaneShape& s)
        : pitch(most(s.x.padding, 0) + most(s.x.source(s.x.out - 1, s.x.taps - 1) + 1, s.x.size)) {
      // A band fits the L1 cache, unless it would then share too many of its rows with the next.
      constexpr Index kPixels = 24576 / sizeof(V);
      const Index shared = s.y.span() - 1;
      rows = even_piece(s.y.out, most(most(kPixels / pitch, 4 * shared) / s.y.stride, 1));
      bands = ceil_div(s.y.out, rows);
      owned = ceil_div(s.y.size, bands);
      height = most((rows - 1) * s.y.stride + 1 + shared, owned + 2 * shared);
      windows = least(most(rows, ceil_div(owned + shared, s.y.stride)), s.y.out);
    }
  };

  static void fill(V* to, Index count, A value) {
    for (Index i = 0; i < count; ++i) to[i] = V(value);
  }

  Index first_output(const Band& band) const {
    return band.planes.begin * s_.out_pixels() + band.rows.begin * s_.x.out;
  }

  Band of_outputs(Index index) const {
    Band band{};
    band.index = index;
    band.rows = {index * layout_.rows, least((index + 1) * layout_.rows, s_.y.out)};
    band.top = s_.y.source(band.rows.begin, 0);
    band.height = (band.rows.size() - 1) * s_.y.stride + s_.y.span();
    return band;
  }

  Band of_inputs(Index index) const {
    const WindowAxis& y = s_.y;
    const Index shared = y.span() - 1;
    Band band{};
    band.index = index;
    band.owned = {least(index * layout_.owned, y.size), least((index + 1) * layout_.owned, y.size)};
    band.top = band.owned.begin;
    band.height = band.owned.size();
    band.rows = inside(y.source(0, 0) + shared - band.top, y.stride, y.out, band.height + shared);
    if (band.rows.size() == 0) return band;
    band.top = least(band.top, y.source(band.rows.begin, 0));
    band.height = most(band.owned.end, y.source(band.rows.end - 1, 0) + y.span()) - band.top;
    return band;
  }

  const CpuContext& ctx_;
  PlaneShape s_;
  Layout layout_;
  Index most_windows_;
  Scratch<Index> slots_;
  Scratch<Index> windows_;
  Scratch<Index> taps_;
  Scratch<Index> in_order_;
};

}  // namespace opsmith::kernels
