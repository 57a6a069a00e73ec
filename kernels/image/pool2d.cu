#include "ops/pool2d.h"

#include "image/pool_halves.cuh"
#include "image/pool_window.h"
#include "opsmith/cuda/reduction.h"

namespace opsmith::kernels {

// Tells the plane, row and column of an element from its index.
struct PixelGrid {
  OpsmithDivisor rows;
  OpsmithDivisor cols;

  PixelGrid(Index height, Index width) : rows(cuda::divisor(height)), cols(cuda::divisor(width)) {}

  struct Pixel {
    Index plane, row, col;
  };

  __device__ Pixel operator()(Index at) const {
    const Index col = cuda::take_remainder(at, cols);
    const Index row = cuda::take_remainder(at, rows);
    return {at, row, col};
  }
};

template <bool kIsMax, typename T>
void pool(const CudaContext& ctx, const PlaneShape s, const T* x, T* out) {
  const PixelGrid grid(s.y.out, s.x.out);
  ctx.for_each(s.planes * s.out_pixels(), [=] __device__(Index at) {
    const auto pixel = grid(at);
    const PoolWindow window(s, pixel.row, pixel.col);
    const T* plane = x + pixel.plane * s.in_pixels();
    out[at] = kIsMax ? plane[window.find_max(plane)] : T(window.average(plane));
  });
}

// Sets `found` to where in its plane the first maximum of each window is.
template <typename T, typename Offset>
void find_maxima(const CudaContext& ctx, const PlaneShape s, const T* x, Offset* found) {
  const Index size = s.in_pixels();
  if (!s.is_global()) {
    const PixelGrid grid(s.y.out, s.x.out);
    return ctx.for_each(s.planes * s.out_pixels(), [=] __device__(Index at) {
      const auto pixel = grid(at);
      const PoolWindow window(s, pixel.row, pixel.col);
      found[at] = static_cast<Offset>(window.find_max(x + pixel.plane * size));
    });
  }
  const int width = cuda::power_of_two(size / 4, cuda::kThreads);
  const int teams = cuda::kThreads / width;
  ctx.launch({ceil_div(s.planes, teams)}, [=] __device__() {
    using Largest = cuda::Picking<true>;
    cuda::Team team(width);
    const Index index = cuda::block() * teams + team.index();
    const T* plane = x + least(index, s.planes - 1) * size;
    Index first = team.lane();
    Acc<T> own = plane[first];
    for (Index at = first + width; at < size; at += width) {
      const Acc<T> value = plane[at];
      if (displaces(value, own)) own = value, first = at;
    }
    const bool is_beaten = displaces(team.template reduce<Largest>(own), own);
    first = team.template reduce<cuda::Picking<false>>(is_beaten ? size : first);
    if (index < s.planes && team.lane() == 0) found[index] = static_cast<Offset>(first);
  });
}

// The windows along an axis that hold a position.
struct WindowsOver {
  WindowAxis axis;
  OpsmithDivisor stride;

  explicit WindowsOver(const WindowAxis& a) : axis(a), stride(cuda::divisor(a.stride)) {}

  __device__ Range operator()(Index position) const {
    const Index padded = position + axis.padding;
    return {padded < axis.taps ? 0 : cuda::quotient(padded - axis.taps, stride) + 1,
            least(cuda::quotient(padded, stride) + 1, axis.out)};
  }
};

// Each element gathers from the windows that hold it, so that no two threads write one place.
// `found` is null for an average.
template <bool kIsMax, typename T, typename Offset>
void gather_gradient(const CudaContext& ctx, const PlaneShape s, const Offset* found,
                     const T* out_grad, T* x_grad) {
  const PixelGrid grid(s.y.size, s.x.size);
  const WindowsOver rows_over(s.y);
  const WindowsOver cols_over(s.x);
  ctx.for_each(s.planes * s.in_pixels(), [=] __device__(Index at) {
    const auto pixel = grid(at);
    const Range rows = rows_over(pixel.row);
    const Range cols = cols_over(pixel.col);
    const auto own = static_cast<Offset>(pixel.row * s.x.size + pixel.col);
    Acc<T> total = 0;
    OPSMITH_UNROLL(1)
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index line = (pixel.plane * s.y.out + row) * s.x.out;
      OPSMITH_UNROLL(1)
      for (Index col = cols.begin; col < cols.end; ++col) {
        const Acc<T> upstream = out_grad[line + col];
        total += kIsMax ? (found[line + col] == own ? upstream : 0)
                        : upstream / static_cast<Acc<T>>(PoolWindow(s, row, col).count());
      }
    }
    x_grad[at] = total;
  });
}

template <typename Offset, typename T>
void max_pool_grad(const CudaContext& ctx, const PlaneShape& s, const T* x, const T* out_grad,
                   T* x_grad) {
  const Scratch<Offset> found(ctx, s.planes * s.out_pixels());
  find_maxima(ctx, s, x, found.data());
  gather_gradient</*kIsMax=*/true>(ctx, s, found.data(), out_grad, x_grad);
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void pool2d(const CudaContext& ctx, const Pool2dArgs<T>& args) {
  if (args.out.size() == 0) return;
  const kernels::PlaneShape s = kernels::pool_shape(args);
  const bool is_max = args.pool_type == Pool2dPoolTypeChoice::kMax;
  const T* x = args.x.data();
  T* out = args.out.data();
  if (s.is_global()) {
    ctx.reduce(is_max ? kOpsmithReduceMax : kOpsmithReduceMean, args.x.tensor(), args.out.tensor());
  } else if (!kernels::try_halving(ctx, s, kernels::Halving<T>{is_max, x, out})) {
    is_max ? kernels::pool<true>(ctx, s, x, out) : kernels::pool<false>(ctx, s, x, out);
  }
}

template <typename T>
void pool2d_grad(const CudaContext& ctx, const Pool2dGradArgs<T>& args) {
  if (args.x_grad.size() == 0) return;
  const kernels::PlaneShape s = kernels::pool_shape(args);
  const bool is_max = args.pool_type == Pool2dPoolTypeChoice::kMax;
  const T* x = args.x.data();
  const T* out_grad = args.out_grad.data();
  T* x_grad = args.x_grad.data();
  if (kernels::try_halving(ctx, s, kernels::HalvingGrad<T>{is_max, x, out_grad, x_grad})) return;
  if (!is_max) {
    kernels::gather_gradient</*kIsMax=*/false, T, Index>(ctx, s, nullptr, out_grad, x_grad);
  } else if (s.in_pixels() <= INT32_MAX) {
    kernels::max_pool_grad<std::int32_t>(ctx, s, x, out_grad, x_grad);
  } else {
    kernels::max_pool_grad<Index>(ctx, s, x, out_grad, x_grad);
  }
}

}  // namespace opsmith::ops
