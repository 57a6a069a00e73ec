// Ids or offsets on the device. Their type is a value here, so that one kernel serves both.
#pragma once

#include "common/search.h"
#include "opsmith/args.h"

namespace opsmith::kernels {

class Indices {
 public:
  // An absent tensor counts 0, 1, 2 and so on.
  template <typename I>
  explicit Indices(const In<I>& view)
      : data_(view ? view.data() : nullptr), wide_(sizeof(I) == 8) {}
  explicit Indices(const Index* data) : data_(data) {}

  static Indices multiples_of(Index step) {
    Indices result(nullptr);
    result.step_ = step;
    return result;
  }

  OPSMITH_HOST_DEVICE explicit operator bool() const { return data_ != nullptr; }

  __device__ Index operator[](Index i) const {
    if (data_ == nullptr) return i * step_;
    return wide_ ? static_cast<const Index*>(data_)[i] : static_cast<const std::int32_t*>(data_)[i];
  }

  // As the offsets of `count` segments: the one that holds `row`.
  __device__ Index segment_of(Index row, Index count) const {
    if (data_ == nullptr && step_ == 1) return row;
    return first_where(count, [&](Index i) { return (*this)[i + 1] > row; });
  }

 private:
  const void* data_;
  bool wide_ = true;
  Index step_ = 1;
};

}  // namespace opsmith::kernels
