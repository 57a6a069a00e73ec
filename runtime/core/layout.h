// Questions about where the elements of a tensor lie in memory.
#pragma once

#include "core/dtypes.h"
#include "opsmith/abi.h"
#include "opsmith/values.h"

namespace opsmith {

inline Span<Index> shape_of(const OpsmithTensor& tensor) { return {tensor.shape, tensor.rank}; }

inline Index bytes_of(const OpsmithTensor& tensor) {
  return tensor.size * item_size(dtype_of(tensor));
}

// The number of elements, or OPSMITH_UNKNOWN. Gives -1 if a dim is negative or if the shape, its
// zeros aside, is too large for any memory.
inline Index count_elements(Span<Index> shape) {
  Index product = 1;
  bool empty = false;
  bool unknown = false;
  for (const Index dim : shape) {
    if (dim > 0) {
      if (__builtin_mul_overflow(product, dim, &product) || product > INT64_MAX / 16) return -1;
    } else if (dim == 0) {
      empty = true;
    } else if (dim == OPSMITH_UNKNOWN) {
      unknown = true;
    } else {
      return -1;
    }
  }
  return unknown ? OPSMITH_UNKNOWN : empty ? 0 : product;
}

// What shapes that are known to agree broadcast to.
class Broadcast {
 public:
  void include(Span<Index> shape) {
    for (; rank_ < shape.size(); ++rank_) dims_[OPSMITH_MAX_RANK - 1 - rank_] = 1;
    Index* dim = dims_ + OPSMITH_MAX_RANK - shape.size();
    for (const Index own : shape) *dim = *dim == 1 ? own : *dim, ++dim;
  }

  Span<Index> dims() const { return {dims_ + OPSMITH_MAX_RANK - rank_, rank_}; }

 private:
  Index dims_[OPSMITH_MAX_RANK] = {};
  Index rank_ = 0;
};

// Whether `strides` are those of a dense, row-major tensor.
bool is_dense(Span<Index> shape, const Index* strides);

// Writes `rank` strides, in elements, whether or not the tensor is dense.
void get_strides(const OpsmithTensor& tensor, Index* strides);

// Whether the two name the same elements in the same order.
bool same_view(const OpsmithTensor& a, const OpsmithTensor& b);

// False only if they surely share no memory.
bool may_overlap(const OpsmithTensor& a, const OpsmithTensor& b);

// False only if each element surely has memory of its own.
bool may_overlap_itself(const OpsmithTensor& tensor);

// Copies between tensors of one dtype that do not overlap; `source` is broadcast to `target`.
void copy_elements(const OpsmithContext& context, const OpsmithTensor& source,
                   const OpsmithTensor& target);

}  // namespace opsmith
