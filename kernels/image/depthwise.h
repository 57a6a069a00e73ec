// A convolution in which each channel has one filter, and its two transposes.
#pragma once

#include "image/conv_patches.h"
#include "image/plane_lanes.h"

namespace opsmith::kernels {

// Sets to[i] to the value at `i * step` from the start of each plane's group.
template <typename A>
void group_values(const A* from, Index groups, Index stride, Range planes, Index count, Index step,
                  Vector<A>* to) {
  Index group = planes.begin % groups;
  for (int lane = 0; lane < simd::kLanes<A>; ++lane) {
    for (Index i = 0; i < count; ++i) {
      __builtin_memcpy(reinterpret_cast<A*>(to + i) + lane, from + group * stride + i * step,
                       sizeof(A));
    }
    group = group + 1 == groups ? 0 : group + 1;
  }
}

template <typename T>
void depthwise(const CpuContext& ctx, const ConvShape& s, const T* x,
               const Weights<Acc<T>>& weights, const Acc<T>* bias, T* out) {
  using V = Vector<T>;
  const PlaneLanes<T> lanes(ctx, s.planes());
  lanes.each_band(/*by_inputs=*/false, /*padding=*/0, [&](const auto& band) {
    V start(0);
    if (bias != nullptr) group_values(bias, s.groups, 1, band.planes, 1, 0, &start);
    group_values(weights.data, s.groups, weights.group, band.planes, s.taps(), weights.tap,
                 band.spare);
    lanes.read_image(band, x, /*padding=*/0);
    lanes.fold(band, s.taps(), start, [factors = band.spare](V total, V value, Index tap) {
      return simd::fma(value, factors[tap], total);
    });
    lanes.write_outputs(band, out);
  });
}

template <typename T>
void depthwise_input_grad(const CpuContext& ctx, const ConvShape& s, const T* out_grad,
                          const Acc<T>* filter, T* x_grad) {
  using V = Vector<T>;
  const PlaneLanes<T> lanes(ctx, s.planes());
  lanes.each_band(/*by_inputs=*/true, /*padding=*/0, [&](const auto& band) {
    group_values(filter, s.groups, s.taps(), band.planes, s.taps(), 1, band.spare);
    lanes.read_outputs(band, out_grad);
    lanes.clear_image(band, band.image);
    lanes.spread(band, s.taps(), [factors = band.spare](V total, V upstream, Index tap) {
      return simd::fma(upstream, factors[tap], total);
    });
    lanes.write_image(band, band.image, x_grad);
  });
}

// Sets spare[t] to the sum over the windows of the output times its tap `t`.
template <typename Band>
[[gnu::noinline, gnu::flatten]] void sum_tap_products(const Band band, Index taps) {
  using V = std::remove_pointer_t<decltype(band.image)>;
  constexpr int kTaps = 9;
  // Short runs keep the error of a long sum small.
  constexpr Index kRun = 64;
  for (Index t = 0; t < taps; ++t) band.spare[t] = V(0);
  for (Index first = 0; first < taps; first += kTaps) {
    const V* images[kTaps];
    unroll<kTaps>([&](Index t) {
      images[t] = band.image + band.origin + band.taps[least(first + t, taps - 1)];
    });
    for (Index run = 0; run < band.count; run += kRun) {
      V totals[kTaps];
      unroll<kTaps>([&](Index t) { totals[t] = V(0); });
      for (Index i = run; i < least(run + kRun, band.count); ++i) {
        const Index at = band.windows[i];
        unroll<kTaps>(
            [&](Index t) { totals[t] = simd::fma(images[t][at], band.outputs[i], totals[t]); });
      }
      unroll<kTaps>([&](Index t) {
        if (first + t < taps) band.spare[first + t] = band.spare[first + t] + totals[t];
      });
    }
  }
}

// Writes a filter's gradient for each band and plane, which are still to be summed.
template <typename T>
void depthwise_filter_grad(const PlaneLanes<T>& lanes, const T* x, const T* out_grad,
                           Acc<T>* partial) {
  const Index taps = lanes.shape().taps();
  lanes.each_band(/*by_inputs=*/false, /*padding=*/0, [&](const auto& band) {
    lanes.read_image(band, x, /*padding=*/0);
    lanes.read_outputs(band, out_grad);
    sum_tap_products(band, taps);
    Acc<T>* to = partial + (band.index * lanes.shape().planes + band.planes.begin) * taps;
    lanes_to_rows(band.spare, lanes.in_order(), to, taps, band.planes.size(), taps);
  });
}

}  // namespace opsmith::kernels
