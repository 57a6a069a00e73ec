// How a window slides along one axis of an image. It serves every device.
#pragma once

#include "opsmith/dtype.h"

namespace opsmith::kernels {

struct Range {
  Index begin;
  Index end;

  constexpr Index size() const { return end - begin; }
};

// Of the `count` positions `first`, `first + step`, ..., those that lie in [0, size).
constexpr Range inside(Index first, Index step, Index count, Index size) {
  const auto reach = [=](Index position) {
    const Index distance = position - first;
    const Index steps = distance <= 0 ? 0 : step == 1 ? distance : (distance - 1) / step + 1;
    return steps < count ? steps : count;
  };
  return {reach(0), reach(size)};
}

struct WindowAxis {
  Index size;  // Of the image.
  Index taps;
  Index out;
  Index stride;
  Index padding;
  Index dilation = 1;

  constexpr Index span() const { return (taps - 1) * dilation + 1; }

  // Where in the image one tap of a window lies.
  constexpr Index source(Index window, Index tap) const {
    return window * stride + tap * dilation - padding;
  }

  // The taps of a window that lie in the image.
  constexpr Range taps_of(Index window) const {
    return inside(source(window, 0), dilation, taps, size);
  }

  // The windows in which a tap lies in the image.
  constexpr Range windows_with(Index tap) const {
    return inside(source(0, tap), stride, out, size);
  }

  // Whether each window is just the element at its own position.
  constexpr bool is_pointwise() const { return taps == 1 && stride == 1 && padding == 0; }

  // Whether the windows are the pairs of elements, with none left over.
  constexpr bool halves() const {
    return taps == 2 && stride == 2 && padding == 0 && size % 2 == 0;
  }
};

// Planes of one size, over each of which a window slides alike.
struct PlaneShape {
  Index planes;
  WindowAxis y;
  WindowAxis x;

  constexpr Index taps() const { return y.taps * x.taps; }
  constexpr Index in_pixels() const { return y.size * x.size; }
  constexpr Index out_pixels() const { return y.out * x.out; }

  constexpr bool is_global() const {
    return out_pixels() == 1 && y.taps_of(0).size() == y.size && x.taps_of(0).size() == x.size;
  }
};

}  // namespace opsmith::kernels
