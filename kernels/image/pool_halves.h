// The commonest pooling, which halves images of even size. It needs no padding and no sums.
#pragma once

#include "image/strips.h"
#include "image/window.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

inline bool pools_halves(const PlaneShape& s) {
  return s.y.halves() && s.x.halves() && s.x.out >= 4;
}

// Calls body.operator()<N>(input, output) with the offsets of each strip of N windows. The last
// strip of a row may overlap the one before.
template <typename T, typename Body>
void each_halving_strip(const CpuContext& ctx, const PlaneShape& s, const Body& body) {
  const Index width = s.x.out;
  ctx.parallel_for(s.planes * s.y.out, 4 * width, [&](Index begin, Index end) {
    with_strip<simd::kLanes<T>>(
        width, /*step=*/1, [=]<int N, int kStep>() __attribute__((flatten)) {
          if constexpr (N > 1) {
            for (Index row = begin * width; row < end * width; row += width) {
              for (Index col = 0; col < width - N; col += N) {
                body.template operator()<N>(4 * row + 2 * col, row + col);
              }
              body.template operator()<N>(4 * row + 2 * (width - N), row + width - N);
            }
          }
        });
  });
}

template <typename Kind, typename T>
void pool_halves(const CpuContext& ctx, const PlaneShape& s, const T* x, T* out) {
  each_halving_strip<T>(ctx, s, [x, out, below = s.x.size]<int N>(Index input, Index output) {
    const auto columns = [&](Index at) {
      return Kind::combine(simd::load<N>(x + at), simd::load<N>(x + at + below));
    };
    const auto front = columns(input);
    const auto back = columns(input + N);
    const auto all = Kind::combine(unzip<0>(front, back), unzip<1>(front, back));
    simd::store(out + output, Kind::kIsMean ? all * Acc<T>{0.25} : all);
  });
}

// Takes what is `left` of a gradient in the lanes where `value` is the maximum or NaN.
template <typename V>
OPSMITH_INLINE V claim(V& left, V value, V best) {
  const V none(0);
  const auto is_hit = (value.raw == best.raw) | (value.raw != value.raw);
  const V taken = V::from_raw(is_hit ? left.raw : none.raw);
  left.raw = is_hit ? none.raw : left.raw;
  return taken;
}

template <bool kIsMax, typename T>
void pool_halves_grad(const CpuContext& ctx, const PlaneShape& s, const T* x, const T* out_grad,
                      T* x_grad) {
  each_halving_strip<T>(ctx, s, [=, below = s.x.size]<int N>(Index input, Index output) {
    auto left = simd::load<N>(out_grad + output);
    decltype(left) taps[4];
    if constexpr (kIsMax) {
      unroll<2>([&](Index row) {
        const auto front = simd::load<N>(x + input + row * below);
        const auto back = simd::load<N>(x + input + row * below + N);
        taps[2 * row] = unzip<0>(front, back);
        taps[2 * row + 1] = unzip<1>(front, back);
      });
      const auto best =
          simd::maximum(simd::maximum(taps[0], taps[1]), simd::maximum(taps[2], taps[3]));
      unroll<3>([&](Index i) { taps[i] = claim(left, taps[i], best); });
      taps[3] = left;
    } else {
      unroll<4>([&](Index i) { taps[i] = left * Acc<T>{0.25}; });
    }
    unroll<2>([&](Index row) {
      simd::store(x_grad + input + row * below, zip<0>(taps[2 * row], taps[2 * row + 1]));
      simd::store(x_grad + input + row * below + N, zip<1>(taps[2 * row], taps[2 * row + 1]));
    });
  });
}

}  // namespace opsmith::kernels
