#include "ops/pool2d.h"

#include "common/widened.h"
#include "image/plane_lanes.h"
#include "image/pool_halves.h"
#include "image/pool_rows.h"
#include "image/pool_window.h"
#include "reduce/reduce.h"

namespace opsmith::kernels {

using Largest = sdk::Picking</*kLargest=*/true>;
using Average = sdk::Summing</*kMean=*/true>;

// Calls body(window, rows, cols) with the taps of each window of a band that lie in the image.
template <typename Band, typename Body>
OPSMITH_INLINE void each_window(const PlaneShape s, const Band& band, const Body& body) {
  for (Index row = band.rows.begin, i = 0; row < band.rows.end; ++row) {
    const Range rows = s.y.taps_of(row);
    for (Index col = 0; col < s.x.out; ++col) body(i++, rows, s.x.taps_of(col));
  }
}

template <typename T, typename Band>
[[gnu::noinline, gnu::flatten]] void divide_outputs(const PlaneShape& s, const Band band) {
  each_window(s, band, [&](Index i, Range rows, Range cols) {
    band.outputs[i] = band.outputs[i] / static_cast<Acc<T>>(rows.size() * cols.size());
  });
}

// Adds each output to `spare`, at the first maximum of its window. The padding is -inf, and that of
// a window can only tie with the first tap that is not padding.
template <typename Band>
[[gnu::noinline, gnu::flatten]] void route_outputs(const PlaneShape s, const Band band) {
  each_window(s, band, [&](Index i, Range rows, Range cols) {
    const auto* image = band.image + band.origin + band.windows[i];
    auto* sums = band.spare + band.origin + band.windows[i];
    const Index* first = band.taps + rows.begin * s.x.taps + cols.begin;
    const Index* end = band.taps + s.taps();
    auto best = image[*first];
    for (const Index* at = first + 1; at != end; ++at) best = simd::maximum(image[*at], best);
    auto left = band.outputs[i];
    for (const Index* at = first; at != end; ++at)
      sums[*at] = sums[*at] + claim(left, image[*at], best);
  });
}

// One window at a time, for the shapes that suit nothing faster: body(window, plane, output).
template <typename Body>
void each_window_alone(const CpuContext& ctx, const PlaneShape& s, const Body& body) {
  const Index taps = least(s.y.taps, s.y.size) * least(s.x.taps, s.x.size);
  ctx.parallel_for(s.planes, 8 * s.out_pixels() * taps, [&](Index begin, Index end) {
    for (Index plane = begin, at = begin * s.out_pixels(); plane < end; ++plane) {
      for (Index row = 0; row < s.y.out; ++row) {
        for (Index col = 0; col < s.x.out; ++col) {
          body(PoolWindow(s, row, col), plane * s.in_pixels(), at++);
        }
      }
    }
  });
}

// The lanes add a window's taps one after another, which is accurate only for so many.
template <typename T>
bool suits_lanes(const PlaneShape& s) {
  return s.y.taps <= 16 && s.x.taps <= 16 && PlaneLanes<T>::suits(s);
}

template <typename Kind, typename T>
void pool(const CpuContext& ctx, const PlaneShape& s, const T* x, T* out) {
  using V = Vector<T>;
  if (s.is_global()) {
    Runs runs({s.planes, s.in_pixels()}, {s.planes, 1});
    return reduce_runs<Kind>(ctx, runs, x, out, s.in_pixels());
  }
  if (pools_halves(s)) return pool_halves<Kind>(ctx, s, x, out);
  const bool fills_lanes =
      suits_lanes<T>(s) && 4 * s.planes >= 3 * round_up(s.planes, simd::kLanes<T>);
  if (!fills_lanes && suits_rows<T>(s)) return pool_rows<Kind>(ctx, s, x, out);
  if (!suits_lanes<T>(s)) {
    return each_window_alone(ctx, s, [=](const PoolWindow& window, Index plane, Index at) {
      out[at] =
          Kind::kIsMean ? T(window.average(x + plane)) : x[plane + window.find_max(x + plane)];
    });
  }
  constexpr auto kPadding = Kind::template identity<Acc<T>>();
  const PlaneLanes<T> lanes(ctx, s);
  lanes.each_band(/*by_inputs=*/false, kPadding, [&](const auto& band) {
    lanes.read_image(band, x, kPadding);
    lanes.fold(band, s.taps(), V(kPadding),
               [](V total, V value, Index /*tap*/) { return Kind::combine(value, total); });
    if constexpr (Kind::kIsMean) divide_outputs<T>(s, band);
    lanes.write_outputs(band, out);
  });
}

template <typename T>
void global_max_grad(const CpuContext& ctx, const PlaneShape& s, const T* x, const T* out_grad,
                     T* x_grad) {
  constexpr int kN = simd::kLanes<T>;
  const Index size = s.in_pixels();
  const Scratch<T> largest(ctx, s.planes);
  pool<Largest>(ctx, s, x, largest.data());
  ctx.parallel_for(s.planes, 40 + 2 * size, [&](Index begin, Index end) {
    __builtin_memset(static_cast<void*>(x_grad + begin * size), 0,
                     (end - begin) * size * sizeof(T));
    for (Index p = begin; p < end; ++p) {
      const Vector<T> best(largest[p]);
      for (Index at = p * size;; at += kN) {
        const auto values = load_up_to(x + at, (p + 1) * size - at);
        const auto is_hit = (values == best) | simd::isnan(values);
        if (!simd::any(is_hit)) continue;
        const auto lanes = simd::where(is_hit, simd::iota<Acc<T>, kN>(), Vector<T>(kN));
        x_grad[at + static_cast<Index>(simd::reduce_min(lanes))] = out_grad[p];
        break;
      }
    }
  });
}

template <typename T>
void max_pool_grad(const CpuContext& ctx, const PlaneShape& s, const T* x, const T* out_grad,
                   Out<T> x_grad) {
  if (s.is_global()) return global_max_grad(ctx, s, x, out_grad, x_grad.data());
  if (pools_halves(s)) return pool_halves_grad</*kIsMax=*/true>(ctx, s, x, out_grad, x_grad.data());
  if (!suits_lanes<T>(s)) {
    return write_widened(ctx, x_grad, [&](Acc<T>* sums) {
      clear_all(ctx, sums, x_grad.size());
      each_window_alone(ctx, s, [=](const PoolWindow& window, Index plane, Index at) {
        sums[plane + window.find_max(x + plane)] += out_grad[at];
      });
    });
  }
  constexpr auto kPadding = Largest::identity<Acc<T>>();
  const PlaneLanes<T> lanes(ctx, s);
  lanes.each_band(/*by_inputs=*/true, kPadding, [&](const auto& band) {
    lanes.read_image(band, x, kPadding);
    lanes.read_outputs(band, out_grad);
    lanes.clear_image(band, band.spare);
    route_outputs(s, band);
    lanes.write_image(band, band.spare, x_grad.data());
  });
}

template <typename T>
void average_pool_grad(const CpuContext& ctx, const PlaneShape& s, const T* out_grad,
                       Out<T> x_grad) {
  using A = Acc<T>;
  using V = Vector<T>;
  if (pools_halves(s)) {
    return pool_halves_grad</*kIsMax=*/false, T>(ctx, s, nullptr, out_grad, x_grad.data());
  }
  if (s.is_global() || !suits_lanes<T>(s)) {
    return write_widened(ctx, x_grad, [&](A* sums) {
      const bool is_global = s.is_global();
      if (!is_global) clear_all(ctx, sums, x_grad.size());
      each_window_alone(ctx, s, [=](const PoolWindow& window, Index plane, Index at) {
        const A share = out_grad[at] / static_cast<A>(window.count());
        if (is_global) return fill_strips(sums + plane, share, window.count());
        A* row = sums + plane + window.first;
        for (Index i = 0; i < window.rows; ++i, row += window.stride) {
          for (Index col = 0; col < window.cols; ++col) row[col] += share;
        }
      });
    });
  }
  const PlaneLanes<T> lanes(ctx, s);
  lanes.each_band(/*by_inputs=*/true, /*padding=*/0, [&](const auto& band) {
    lanes.read_outputs(band, out_grad);
    divide_outputs<T>(s, band);
    lanes.clear_image(band, band.image);
    lanes.spread(band, s.taps(), [](V total, V share, Index /*tap*/) { return total + share; });
    lanes.write_image(band, band.image, x_grad.data());
  });
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void pool2d(const CpuContext& ctx, const Pool2dArgs<T>& args) {
  if (args.out.size() == 0) return;
  const kernels::PlaneShape s = kernels::pool_shape(args);
  if (args.pool_type == Pool2dPoolTypeChoice::kMax) {
    kernels::pool<kernels::Largest>(ctx, s, args.x.data(), args.out.data());
  } else {
    kernels::pool<kernels::Average>(ctx, s, args.x.data(), args.out.data());
  }
}

template <typename T>
void pool2d_grad(const CpuContext& ctx, const Pool2dGradArgs<T>& args) {
  if (args.x_grad.size() == 0) return;
  const kernels::PlaneShape s = kernels::pool_shape(args);
  if (args.pool_type == Pool2dPoolTypeChoice::kMax) {
    kernels::max_pool_grad(ctx, s, args.x.data(), args.out_grad.data(), args.x_grad);
  } else {
    kernels::average_pool_grad(ctx, s, args.out_grad.data(), args.x_grad);
  }
}

}  // namespace opsmith::ops
