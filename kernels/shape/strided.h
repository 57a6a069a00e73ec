// Where the elements of a view lie, with no element type: what the ops that only move data work on.
#pragma once

#include "opsmith/args.h"

namespace opsmith::kernels {

struct Strided {
  template <typename T>
  explicit Strided(const View<T>& view)
      : data(const_cast<char*>(reinterpret_cast<const char*>(view.data()))),
        dtype(view.tensor().dtype),
        item(sizeof(T)),
        rank(view.rank()) {
    for (Index axis = 0; axis < rank; ++axis) {
      shape[axis] = view.dim(axis);
      strides[axis] = view.stride(axis) * item;
    }
  }

  // Axis i of the result is axis order[i] of this.
  Strided permuted(Span<Index> order) const {
    Strided result = *this;
    for (Index axis = 0; axis < rank; ++axis) {
      result.shape[axis] = shape[order[axis]];
      result.strides[axis] = strides[order[axis]];
    }
    return result;
  }

  // Along each of `axes`: `counts` elements, `steps` apart, from `firsts`.
  Strided sliced(Span<Index> axes, Span<Index> firsts, Span<Index> counts,
                 Span<Index> steps) const {
    Strided result = *this;
    for (Index i = 0; i < axes.size(); ++i) {
      result.shape[axes[i]] = counts[i];
      if (counts[i] > 0) result.data += firsts[i] * strides[axes[i]];
      // A step that is never taken may be so large as to overflow.
      if (counts[i] > 1) result.strides[axes[i]] *= steps[i];
    }
    return result;
  }

  char* data;
  int dtype;
  Index item;  // In bytes, as are the strides.
  Index rank;
  Index shape[OPSMITH_MAX_RANK] = {};
  Index strides[OPSMITH_MAX_RANK] = {};
};

// A copy between two views of one shape, with as few axes as will do, in the target's order.
struct CopyPlan {
  struct Axis {
    Index size;
    Index from;
    Index to;
  };

  CopyPlan(const Strided& source, const Strided& target)
      : from(source.data), to(target.data), item(source.item) {
    for (Index axis = 0; axis < source.rank; ++axis) {
      size *= source.shape[axis];
      if (source.shape[axis] == 1) continue;
      const Axis next{source.shape[axis], source.strides[axis], target.strides[axis]};
      Index at = rank++;
      for (; at > 0 && reach(axes[at - 1].to) < reach(next.to); --at) axes[at] = axes[at - 1];
      axes[at] = next;
    }
    Index kept = 0;
    for (Index axis = 0; axis < rank; ++axis) {
      Axis next = axes[axis];
      if (kept > 0 && axes[kept - 1].from == next.from * next.size &&
          axes[kept - 1].to == next.to * next.size) {
        next.size *= axes[--kept].size;
      }
      axes[kept++] = next;
    }
    rank = kept;
  }

  static constexpr Index reach(Index stride) { return stride < 0 ? -stride : stride; }

  // The axis before the last along which the source's elements are nearest, if they are nearer than
  // along the last; or -1.
  Index transposed_axis() const {
    Index best = rank - 1;
    for (Index axis = 0; axis < rank - 1; ++axis) {
      if (axes[axis].from != 0 && reach(axes[axis].from) < reach(axes[best].from)) best = axis;
    }
    return best == rank - 1 ? -1 : best;
  }

  // Adds leading axes of size 1, until there are `count`.
  void pad_to(Index count) {
    for (; rank < count; ++rank) {
      for (Index axis = rank; axis > 0; --axis) axes[axis] = axes[axis - 1];
      axes[0] = {1, 0, 0};
    }
  }

  const char* from;
  char* to;
  Index item;
  Index size = 1;
  Index rank = 0;
  Axis axes[OPSMITH_MAX_RANK] = {};
};

// The tensors that lie side by side in a dense whole, each dense itself: for each index of the
// whole's first axes, a run of each part in turn.
struct Joined {
  template <typename T, typename U>
  Joined(const View<T>& joined, Index axis, const ViewList<U>& list)
      : whole(const_cast<char*>(reinterpret_cast<const char*>(joined.data()))),
        rows(joined.extent(0, axis)),
        pitch(joined.extent(axis, joined.rank()) * Index{sizeof(T)}),
        count(list.size()),
        parts_(list.raw().items),
        axis_(axis),
        item_(sizeof(T)) {}

  // Null for an output that is not wanted.
  char* data(Index part) const { return static_cast<char*>(parts_[part].data); }
  // The bytes in one run of a part.
  Index width(Index part) const {
    return View<char>(parts_ + part).extent(axis_, parts_[part].rank) * item_;
  }

  char* whole;
  Index rows;
  Index pitch;
  Index count;

 private:
  const OpsmithTensor* parts_;
  Index axis_;
  Index item_;
};

}  // namespace opsmith::kernels
