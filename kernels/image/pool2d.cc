#include "ops/pool2d.h"

#include "common/widened.h"
#include "image/pool_window.h"
#include "image/strips.h"
#include "reduce/reduce.h"

namespace opsmith::kernels {

// N windows side by side, which padding cuts alike.
template <int N, int kStep, typename T>
struct WindowStrip {
  using V = simd::Vec<Acc<T>, N>;

  const T* first;
  const PoolWindow& window;
  Index step;

  OPSMITH_INLINE V load(Index at) const { return load_every<N, kStep>(first + at, step); }

  // Calls body(offset) for each tap but the first.
  template <typename Body>
  OPSMITH_INLINE void other_taps(const Body& body) const {
    if (window.rows == 2 && window.cols == 2) {
      return body(1), body(window.stride), body(window.stride + 1);
    }
    for (Index row = 0; row < window.rows; ++row) {
      for (Index col = row == 0 ? 1 : 0; col < window.cols; ++col) body(row * window.stride + col);
    }
  }

  OPSMITH_INLINE V max() const {
    V best = load(0);
    other_taps([&](Index at) { best = simd::maximum(load(at), best); });
    return best;
  }

  OPSMITH_INLINE V average() const {
    V total(0);
    for (Index row = 0; row < window.rows * window.stride; row += window.stride) {
      V line = load(row);
      for (Index col = 1; col < window.cols; ++col) line = line + load(row + col);
      total = total + line;
    }
    return total / static_cast<Acc<T>>(window.count());
  }

  // As PoolWindow::find_max, but from the start of each window.
  OPSMITH_INLINE auto find_max() const {
    using Offsets = simd::Vec<simd::detail::Int<sizeof(Acc<T>)>, N>;
    V best = load(0);
    Offsets found(0);
    other_taps([&](Index at) {
      const V value = load(at);
      const Offsets here(static_cast<typename Offsets::Element>(at));
      // Once the best is NaN, it stays.
      const auto is_number = best.raw == best.raw;
      const auto is_no_better = value.raw <= best.raw;
      found.raw = is_number ? (is_no_better ? found.raw : here.raw) : found.raw;
      best.raw = is_number ? (is_no_better ? best.raw : value.raw) : best.raw;
    });
    return found;
  }
};

// Visits every window of some planes: with many(strip, input, output, skip) where it can, and with
// one(window, plane, output) at the sides. The last strip of a row repeats `skip` windows.
template <typename T, typename One, typename Many>
[[gnu::noinline, gnu::flatten]] void each_window(const PoolShape s, const T* x, Range planes,
                                                 const One one, const Many many) {
  Range whole{s.x.windows_with(0).begin, s.x.windows_with(s.x.taps - 1).end};
  // The strips keep offsets in 32 bits.
  if (whole.size() < 4 || s.in_pixels() > INT32_MAX) whole = {0, 0};
  for (Index row = 0; row < s.y.out; ++row) {
    for (Index col = 0; col < s.x.out; ++col) {
      if (col == whole.begin && (col = whole.end) == s.x.out) break;
      const PoolWindow window(s, row, col);
      for (Index p = planes.begin; p < planes.end; ++p) {
        one(window, p * s.in_pixels(), p * s.out_pixels() + row * s.x.out + col);
      }
    }
  }
  with_strip<simd::kLanes<T>>(whole.size(), s.x.stride, [&]<int N, int kStep>() {
    if constexpr (N > 1) {
      const Index step = kStep == kAnyStep ? s.x.stride : kStep;
      for (Index row = 0; row < s.y.out; ++row) {
        const PoolWindow window(s, row, whole.begin);
        for (Index p = planes.begin; p < planes.end; ++p) {
          const Index input = p * s.in_pixels() + window.first;
          const Index output = p * s.out_pixels() + row * s.x.out + whole.begin;
          for (Index next = 0; next < whole.size(); next += N) {
            const Index col = least(next, whole.size() - N);
            many(WindowStrip<N, kStep, T>{x + input + col * step, window, step}, input + col * step,
                 output + col, next - col);
          }
        }
      }
    }
  });
}

// Calls body(planes) on the threads, for runs of planes that fit the L1 cache together.
template <typename Body>
void each_run_of_planes(const CpuContext& ctx, const PoolShape& s, const Body& body) {
  constexpr Index kRunPixels = 2048;
  const Index run = most(kRunPixels / s.in_pixels(), 1);
  const Index taps = least(s.y.taps, s.y.size) * least(s.x.taps, s.x.size);
  ctx.parallel_for(s.planes, s.in_pixels() + s.out_pixels() * taps, [&](Index begin, Index end) {
    for (Index p = begin; p < end; p += run) body(Range{p, least(p + run, end)});
  });
}

template <typename Kind, typename T>
void pool(const CpuContext& ctx, const PoolShape& s, const T* x, T* out) {
  if (s.is_global()) {
    Runs runs({s.planes, s.in_pixels()}, {s.planes, 1});
    return reduce_runs<Kind>(ctx, runs, x, out, s.in_pixels());
  }
  const auto one = [=](const PoolWindow& window, Index plane, Index at) {
    out[at] = Kind::kIsMean ? T(window.average(x + plane)) : x[plane + window.find_max(x + plane)];
  };
  const auto many = [=](const auto& strip, Index /*input*/, Index at, Index /*skip*/) {
    simd::store(out + at, Kind::kIsMean ? strip.average() : strip.max());
  };
  each_run_of_planes(ctx, s, [&](Range planes) { each_window(s, x, planes, one, many); });
}

template <typename T>
void max_pool_grad(const CpuContext& ctx, const PoolShape& s, const T* x, const T* out_grad,
                   Acc<T>* x_grad) {
  const auto one = [=](const PoolWindow& window, Index plane, Index at) {
    x_grad[plane + window.find_max(x + plane)] += out_grad[at];
  };
  const auto many = [=](const auto& strip, Index input, Index at, Index skip) {
    const auto found = strip.find_max();
    typename decltype(found)::Element offsets[found.kSize];
    simd::store(offsets, found);
    for (Index i = skip; i < found.kSize; ++i) {
      x_grad[input + i * strip.step + offsets[i]] += out_grad[at + i];
    }
  };
  each_run_of_planes(ctx, s, [&](Range planes) {
    fill_strips(x_grad + planes.begin * s.in_pixels(), 0, planes.size() * s.in_pixels());
    each_window(s, x, planes, one, many);
  });
}

template <typename T>
void average_pool_grad(const CpuContext& ctx, const PoolShape& s, const T* out_grad,
                       Acc<T>* x_grad) {
  using A = Acc<T>;
  const Index pixels = s.out_pixels();
  const Scratch<A> counts(ctx, pixels);
  for (Index row = 0; row < s.y.out; ++row) {
    for (Index col = 0; col < s.x.out; ++col) {
      counts[row * s.x.out + col] = static_cast<A>(PoolWindow(s, row, col).count());
    }
  }
  if (s.is_global()) {
    return ctx.parallel_for(s.planes, 20 + s.in_pixels(), [&](Index begin, Index end) {
      for (Index p = begin; p < end; ++p) {
        fill_strips(x_grad + p * s.in_pixels(), out_grad[p] / counts[0], s.in_pixels());
      }
    });
  }
  const Scratch<A> shares(ctx, s.planes * pixels);
  each_run_of_planes(ctx, s, [&](Range planes) {
    for (Index p = planes.begin; p < planes.end; ++p) {
      for (Index i = 0; i < pixels; i += simd::kLanes<T>) {
        const Index left = pixels - i;
        const auto share =
            load_up_to(out_grad + p * pixels + i, left) / load_up_to(&counts[i], left);
        store_up_to(&shares[p * pixels + i], share, left);
      }
    }
    A* to = x_grad + planes.begin * s.in_pixels();
    fill_strips(to, 0, planes.size() * s.in_pixels());
    for (Index kx = s.x.taps_of(s.x.out - 1).begin; kx < s.x.taps_of(0).end; ++kx) {
      for (Index ky = s.y.taps_of(s.y.out - 1).begin; ky < s.y.taps_of(0).end; ++ky) {
        const Range rows = s.y.windows_with(ky);
        const Range cols = s.x.windows_with(kx);
        if (rows.size() == 0 || cols.size() == 0) continue;
        add_strips(to + s.y.source(rows.begin, ky) * s.x.size + s.x.source(cols.begin, kx),
                   &shares[planes.begin * pixels + rows.begin * s.x.out + cols.begin],
                   {cols.size(),
                    s.x.stride,
                    {planes.size(), s.in_pixels(), pixels},
                    {rows.size(), s.y.stride * s.x.size, s.x.out}});
      }
    }
  });
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void pool2d(const CpuContext& ctx, const Pool2dArgs<T>& args) {
  if (args.out.size() == 0) return;
  const kernels::PoolShape s = kernels::pool_shape(args);
  if (args.pool_type == Pool2dPoolTypeChoice::kMax) {
    kernels::pool<sdk::Picking</*kLargest=*/true>>(ctx, s, args.x.data(), args.out.data());
  } else {
    kernels::pool<sdk::Summing</*kMean=*/true>>(ctx, s, args.x.data(), args.out.data());
  }
}

template <typename T>
void pool2d_grad(const CpuContext& ctx, const Pool2dGradArgs<T>& args) {
  if (args.x_grad.size() == 0) return;
  const kernels::PoolShape s = kernels::pool_shape(args);
  kernels::write_widened(ctx, args.x_grad, [&](Acc<T>* x_grad) {
    if (args.pool_type == Pool2dPoolTypeChoice::kMax) {
      kernels::max_pool_grad(ctx, s, args.x.data(), args.out_grad.data(), x_grad);
    } else {
      kernels::average_pool_grad(ctx, s, args.out_grad.data(), x_grad);
    }
  });
}

}  // namespace opsmith::ops
