// Greedy non-maximum suppression of boxes given as (x1, y1, x2, y2). Equal scores go in order of
// index, and NaN scores last.
#include "ops/nms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "opsmith/simd.h"

namespace opsmith::ops {

template <typename T>
void nms(const CpuContext& ctx, const NmsArgs<T>& args) {
  constexpr int kN = simd::kLanes<T>;
  using Vector = simd::Vec<T, kN>;

  // The kept boxes overwrite the front of the order, which has been read by then.
  Index* order = args.keep.data();
  std::iota(order, order + args.N, 0);
  std::stable_sort(order, order + args.N, [&](Index a, Index b) {
    const T first = args.scores[a];
    const T second = args.scores[b];
    return first > second || (std::isnan(second) && !std::isnan(first));
  });

  // One row for each coordinate, so that a candidate meets a vector of kept boxes at a time.
  const Index pitch = args.N + kN;
  const Scratch<T> kept(ctx, 4 * pitch);
  std::fill_n(kept.data(), 4 * pitch, T{0});
  const Vector zero(T{0});
  const Vector limit(static_cast<T>(args.iou));
  Index count = 0;
  const auto is_suppressed = [&](const T* box) {
    const Vector area((box[2] - box[0]) * (box[3] - box[1]));
    for (Index at = 0; at < count; at += kN) {
      const auto corner = [&](Index c) { return simd::load<kN>(&kept[c * pitch + at]); };
      const auto overlap = [&](Index c) {
        const Vector high = simd::minimum(corner(c + 2), Vector(box[c + 2]));
        return simd::maximum(high - simd::maximum(corner(c), Vector(box[c])), zero);
      };
      const Vector shared = overlap(0) * overlap(1);
      const Vector either = area + (corner(2) - corner(0)) * (corner(3) - corner(1)) - shared;
      if (simd::any((shared > zero) & (shared > limit * either))) return true;
    }
    return false;
  };
  for (Index i = 0; i < args.N; ++i) {
    const T* box = args.boxes.row(order[i]);
    if (is_suppressed(box)) continue;
    for (Index c = 0; c < 4; ++c) kept[c * pitch + count] = box[c];
    order[count++] = order[i];
  }
  args.K.set(count);
}

}  // namespace opsmith::ops
