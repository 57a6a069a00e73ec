// The typed arguments that a kernel receives.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/dtype.h"
#include "opsmith/fault.h"
#include "opsmith/values.h"

namespace opsmith {

// Makes Eigen maps. It is defined in opsmith/eigen.h, so that formula ops need not parse Eigen.
template <typename T>
struct EigenMaps;

// A tensor that the host owns. It is dense and row-major unless the spec says `strided`.
template <typename T>
class View {
 public:
  explicit View(const OpsmithTensor* raw) : raw_(raw) {}
  View(const OpsmithSlot& slot)  // NOLINT(google-explicit-constructor)
      : raw_(slot.count == 0 ? nullptr : slot.items) {}

  // False for an optional input that is absent, and for a gradient that is not wanted.
  explicit operator bool() const { return raw_ != nullptr && raw_->data != nullptr; }

  bool wanted() const { return static_cast<bool>(*this); }

  T* data() const {
    if (!*this) throw Absent{};
    return static_cast<T*>(raw_->data);
  }
  // Unchecked, for inner loops.
  T& operator[](Index i) const { return static_cast<T*>(raw_->data)[i]; }

  Span<Index> shape() const { return {tensor().shape, tensor().rank}; }
  Index size() const { return tensor().size; }
  Index rank() const { return tensor().rank; }

  // A negative axis counts from the end.
  Index dim(Index axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }

  // In elements.
  Index stride(Index axis) const {
    if (axis < 0) axis += rank();
    return raw_->strides != nullptr ? raw_->strides[axis] : extent(axis + 1, rank());
  }

  // The product of the dims in [begin, end).
  Index extent(Index begin, Index end) const {
    Index product = 1;
    for (Index axis = begin; axis < end; ++axis) product *= raw_->shape[axis];
    return product;
  }

  // A dense tensor as a matrix whose rows run along the last axis.
  Index rows() const { return extent(0, rank() - 1); }
  Index cols() const { return rank() == 0 ? 1 : dim(-1); }
  T* row(Index i) const { return data() + i * cols(); }

  // Eigen maps of a dense tensor: rows() by cols(), or flat.
  auto matrix() const { return EigenMaps<T>::matrix(data(), rows(), cols()); }
  auto array() const { return EigenMaps<T>::array(data(), size()); }

  const OpsmithTensor* raw() const { return raw_; }
  const OpsmithTensor& tensor() const {
    if (raw_ == nullptr) throw Absent{};
    return *raw_;
  }

 private:
  const OpsmithTensor* raw_;
};

template <typename T>
class ViewList {
 public:
  ViewList(const OpsmithSlot& slot) : slot_(slot) {}  // NOLINT(google-explicit-constructor)

  Index size() const { return slot_.count; }
  View<T> operator[](Index i) const { return View<T>(slot_.items + i); }
  bool wanted() const { return slot_.count != 0; }
  const OpsmithSlot& raw() const { return slot_; }

 private:
  OpsmithSlot slot_;
};

template <typename T>
using In = View<const T>;
template <typename T>
using Out = View<T>;
template <typename T>
using InList = ViewList<const T>;
template <typename T>
using OutList = ViewList<T>;

// A dim of the outputs that the kernel decides. Until it does, they have the shapes of its bound.
class DynamicDim {
 public:
  DynamicDim(OpsmithDynamicDim* uses, int index) : uses_(uses), index_(index) {}

  // Call it on the host, from one thread. The outputs keep their memory, and are dense in their new
  // shapes; so unless this is their first dim, set it before writing them.
  void set(Index size) const {
    for (OpsmithDynamicDim* use = uses_; use != nullptr; use = use->next) {
      if (use->index != index_) continue;
      if (size < 0 || size > use->bound) throw OutOfBound{use->name, size, use->bound};
      *use->dim = size;
      use->output->size = View<char>(use->output).extent(0, use->output->rank);
      use->decided = true;
    }
  }

 private:
  OpsmithDynamicDim* uses_;
  int index_;
};

// The untyped arguments, from which a generated Args struct takes its members.
class RawArgs {
 public:
  explicit RawArgs(const OpsmithArgs& raw) : raw_(raw) {}

  const OpsmithSlot& input(int i) const { return raw_.inputs[i]; }
  const OpsmithSlot& output(int i) const { return raw_.outputs[i]; }
  template <typename T>
  T attr(int i) const {
    return Codec<T>::unpack(raw_.attrs[i]);
  }
  template <typename T>
  T size(int i) const {
    return Codec<T>::unpack(raw_.sizes[i]);
  }
  DynamicDim dynamic_dim(int i) const { return {raw_.dynamic_dims, i}; }

 private:
  const OpsmithArgs& raw_;
};

}  // namespace opsmith
