// Pools one window. It serves every device.
#pragma once

#include "image/window.h"

namespace opsmith::kernels {

template <typename Args>
PlaneShape pool_shape(const Args& args) {
  return {args.N * args.C,
          {args.H, args.KH, args.OH, args.SH, args.padding[0]},
          {args.W, args.KW, args.OW, args.SW, args.padding[1]}};
}

// The part of a window that lies in the image, which is never empty.
struct PoolWindow {
  Index first;  // Its offset in the plane.
  Index rows;
  Index cols;
  Index stride;

  constexpr PoolWindow(const PlaneShape& s, Index row, Index col) : stride(s.x.size) {
    const Range ys = s.y.taps_of(row);
    const Range xs = s.x.taps_of(col);
    first = s.y.source(row, ys.begin) * stride + s.x.source(col, xs.begin);
    rows = ys.size();
    cols = xs.size();
  }

  constexpr Index count() const { return rows * cols; }

  // The offset in the plane of the first NaN, or else of the first maximum.
  template <typename T>
  constexpr Index find_max(const T* plane) const {
    Index found = first;
    Acc<T> best = plane[first];
    for (Index row = first; row < first + rows * stride; row += stride) {
      for (Index at = row; at < row + cols; ++at) {
        const Acc<T> value = plane[at];
        if (__builtin_isnan(value)) return at;
        found = value > best ? at : found;
        best = value > best ? value : best;
      }
    }
    return found;
  }

  template <typename T>
  constexpr Acc<T> average(const T* plane) const {
    Acc<T> total = 0;
    for (Index row = first; row < first + rows * stride; row += stride) {
      Acc<T> line = 0;
      for (Index at = row; at < row + cols; ++at) line += plane[at];
      total += line;
    }
    return total / static_cast<Acc<T>>(count());
  }
};

}  // namespace opsmith::kernels
