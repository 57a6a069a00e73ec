#include "ops/conv2d.h"

#include "common/widened.h"
#include "image/conv_passes.h"
#include "image/depthwise.h"
#include "reduce/reduce.h"

namespace opsmith::kernels {

template <typename Args>
ConvShape conv_shape(const Args& args) {
  const auto axis = [&](int i, Index size, Index taps, Index out) {
    const Index stride = out == 1 ? 1 : args.stride[i];
    return WindowAxis{size, taps, out, stride, args.padding[i], taps == 1 ? 1 : args.dilation[i]};
  };
  ConvShape s{args.N,
              args.groups,
              args.C / args.groups,
              args.M / args.groups,
              axis(0, args.H, args.KH, args.OH),
              axis(1, args.W, args.KW, args.OW)};
  // To a filter of one pixel, an image is one long row.
  if (s.y.is_pointwise() && s.x.is_pointwise() && s.in_pixels() == s.out_pixels()) {
    s.x.size = s.x.out = s.in_pixels();
    s.y.size = s.y.out = 1;
  }
  return s;
}

// Without a stride, the gradient of the input is itself a convolution, by the mirrored filters. It
// saves the scattering, but has the input's pixels to compute and the output's channels to gather.
inline bool suits_mirroring(const ConvShape& s) {
  const auto work = [](Index pixels, Index rows, Index depth) {
    return static_cast<double>(pixels) * static_cast<double>(rows * depth);
  };
  return s.y.stride == 1 && s.x.stride == 1 &&
         work(s.in_pixels(), s.channels + 2, s.filters) <=
             work(s.out_pixels(), s.channels, s.filters + 8);
}

inline WindowAxis mirrored(const WindowAxis& a) {
  return {a.out, a.taps, a.size, 1, (a.taps - 1) * a.dilation - a.padding, a.dilation};
}

template <typename T>
bool is_depthwise(const ConvShape& s) {
  return s.channels == 1 && s.filters == 1 && PlaneLanes<T>::suits(s.planes());
}

template <typename T>
void correlate(const CpuContext& ctx, const ConvShape& s, const T* x,
               const Weights<Acc<T>>& weights, const Acc<T>* bias, T* out) {
  is_depthwise<T>(s) ? depthwise(ctx, s, x, weights, bias, out)
                     : convolve(ctx, s, x, weights, bias, out);
}

template <typename T>
void input_grad(const CpuContext& ctx, const ConvShape& s, const T* out_grad, const Acc<T>* filter,
                Out<T> x_grad) {
  if (!suits_mirroring(s)) {
    if (is_depthwise<T>(s)) return depthwise_input_grad(ctx, s, out_grad, filter, x_grad.data());
    return write_widened(ctx, x_grad,
                         [&](Acc<T>* sums) { scatter_input_grad(ctx, s, out_grad, filter, sums); });
  }
  const Index depth = s.channels * s.taps();
  correlate<T>(ctx, {s.images, s.groups, s.filters, s.channels, mirrored(s.y), mirrored(s.x)},
               out_grad, {filter + s.taps() - 1, s.filters * depth, s.taps(), depth, -1}, nullptr,
               x_grad.data());
}

template <typename T, typename To>
void sum_middle(const CpuContext& ctx, const T* x, Index outer, Index kept, Index inner, To* sums) {
  Runs runs({outer, kept, inner}, {1, kept, 1});
  reduce_runs<sdk::Summing</*kMean=*/false>>(ctx, runs, x, sums, /*divisor=*/1);
}

template <typename T>
void filter_grad(const CpuContext& ctx, const ConvShape& s, const T* x, const T* out_grad,
                 Out<T> result) {
  if (is_depthwise<T>(s)) {
    const PlaneLanes<T> lanes(ctx, s.planes());
    const Index parts = lanes.bands() * s.images;
    const Scratch<Acc<T>> partial(ctx, parts * result.size());
    depthwise_filter_grad(lanes, x, out_grad, partial.data());
    return sum_middle(ctx, partial.data(), parts, result.size(), 1, result.data());
  }
  const FilterGrad<T> job(s);
  if (job.parts() == 1) {
    return write_widened(ctx, result, [&](Acc<T>* sums) { job.run(ctx, x, out_grad, sums); });
  }
  const Scratch<Acc<T>> partial(ctx, job.parts() * result.size());
  job.run(ctx, x, out_grad, partial.data());
  sum_middle(ctx, partial.data(), job.parts(), result.size(), 1, result.data());
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void conv2d(const CpuContext& ctx, const Conv2dArgs<T>& args) {
  if (args.out.size() == 0) return;
  const kernels::ConvShape s = kernels::conv_shape(args);
  if (args.C == 0) {
    for (Index i = 0; i < args.out.size(); ++i) {
      args.out[i] = args.bias ? args.bias[i / s.out_pixels() % args.M] : T(0);
    }
    return;
  }
  const Index depth = s.channels * s.taps();
  kernels::read_widened(ctx, args.filter, [&](const Acc<T>* filter) {
    kernels::read_widened(ctx, args.bias, [&](const Acc<T>* bias) {
      kernels::correlate(ctx, s, args.x.data(), {filter, s.filters * depth, depth, s.taps(), 1},
                         bias, args.out.data());
    });
  });
}

template <typename T>
void conv2d_grad(const CpuContext& ctx, const Conv2dGradArgs<T>& args) {
  const T* out_grad = args.out_grad.data();
  if (args.bias_grad && args.out_grad.size() == 0) {
    kernels::clear_all(ctx, args.bias_grad.data(), args.M);
  } else if (args.bias_grad) {
    kernels::sum_middle(ctx, out_grad, args.N, args.M, args.OH * args.OW, args.bias_grad.data());
  }
  if (args.out_grad.size() == 0 || args.x.size() == 0) {
    if (args.x_grad) kernels::clear_all(ctx, args.x_grad.data(), args.x.size());
    if (args.filter_grad) kernels::clear_all(ctx, args.filter_grad.data(), args.filter.size());
    return;
  }
  const kernels::ConvShape s = kernels::conv_shape(args);
  if (args.filter_grad) kernels::filter_grad(ctx, s, args.x.data(), out_grad, args.filter_grad);
  if (args.x_grad) {
    kernels::read_widened(ctx, args.filter, [&](const Acc<T>* filter) {
      kernels::input_grad(ctx, s, out_grad, filter, args.x_grad);
    });
  }
}

}  // namespace opsmith::ops
