// Pools one window. It serves every device.
#pragma once

#include "image/window.h"
#include "opsmith/integers.h"

namespace opsmith::kernels {

template <typename Args>
PlaneShape pool_shape(const Args& args) {
  return {args.N * args.C,
          {args.H, args.KH, args.OH, args.SH, args.padding[0]},
          {args.W, args.KW, args.OW, args.SW, args.padding[1]}};
}

// Whether a later value takes the place of the largest so far: the first NaN stays, as does the
// first of equals.
template <typename A>
constexpr bool displaces(A value, A best) {
  return !(value <= best) && best == best;  // NOLINT(misc-redundant-expression)
}

// The part of a window that lies in the image, which is never empty.
struct PoolWindow {
  Index first;  // Its offset in the plane.
  Index rows;
  Index cols;
  Index stride;

  constexpr PoolWindow(const PlaneShape& s, Index row, Index col) : stride(s.x.size) {
    const Index top = s.y.source(row, 0);
    const Index left = s.x.source(col, 0);
    first = most(top, 0) * stride + most(left, 0);
    rows = least(top + s.y.taps, s.y.size) - most(top, 0);
    cols = least(left + s.x.taps, s.x.size) - most(left, 0);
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
        if (displaces(value, best)) best = value, found = at;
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
