#include "core/tensor.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/device_context.h"
#include "core/fault.h"

namespace opsmith {

[[gnu::flatten]] Tensor::Tensor(DType dtype, Span<Index> shape) : dtype_(dtype) {
  constexpr Index kTinyBytes = 256;
  set_shape(shape);
  const Index bytes = size_ * item_size(dtype);
  // malloc is quicker for a tiny tensor, which needs neither our cache nor a vector's alignment.
  if (bytes <= kTinyBytes) {
    auto* owner = new (operator new(sizeof(Owner) + bytes))
        Owner{1, [](Owner* self) { operator delete(self); }};
    owner_ = Reference(owner);
    data_ = owner + 1;
    return;
  }
  // Apart from the block, where it would push every round size into the allocator's next class.
  struct Allocated : Owner {
    memory::Block block;
  };
  memory::Block block(memory::allocate(bytes));
  data_ = block.get();
  const auto destroy = [](Owner* self) { delete static_cast<Allocated*>(self); };
  owner_ = Reference(new Allocated{{1, destroy}, std::move(block)});
}

Tensor::Tensor(const OpsmithTensor& view, bool read_only, std::function<void()> release)
    : data_(view.data), dtype_(dtype_of(view)), read_only_(read_only) {
  struct Foreign : Owner {
    std::function<void()> release;
  };
  const auto destroy = [](Owner* self) {
    auto* foreign = static_cast<Foreign*>(self);
    if (foreign->release) foreign->release();
    delete foreign;
  };
  owner_ = Reference(new Foreign{{1, destroy}, std::move(release)});
  set_shape(shape_of(view));
  enforce(data_ != nullptr || size_ == 0, "a tensor of shape ", shape(), " has no memory");
  // Null data means "absent" to a kernel, so an empty tensor points at something.
  alignas(64) static char nothing;
  if (data_ == nullptr) data_ = &nothing;
  dense_ = view.strides == nullptr || is_dense(shape(), view.strides);
  if (!dense_) std::copy_n(view.strides, rank_, strides_.begin());
}

Tensor Tensor::copy_of(const OpsmithTensor& view) {
  Tensor copy(dtype_of(view), shape_of(view));
  FaultLog faults;
  copy_elements(DeviceContext().raw(&faults), view, copy.view());
  return copy;
}

Tensor Tensor::reshaped(Span<Index> shape) const {
  enforce(dense_, "the tensor is not dense; clone it first");
  Tensor result = *this;
  result.set_shape(shape);
  enforce(result.size_ <= size_, "a tensor of shape ", this->shape(), " cannot fill the shape ",
          shape);
  return result;
}

void Tensor::set_shape(Span<Index> shape) {
  enforce(shape.size() <= OPSMITH_MAX_RANK, "a tensor has rank ", shape.size(),
          ", but the limit is ", OPSMITH_MAX_RANK);
  size_ = count_elements(shape);
  enforce(size_ >= 0, "no tensor can have the shape ", shape);
  rank_ = static_cast<int>(shape.size());
  for (int axis = 0; axis < rank_; ++axis) shape_[axis] = shape[axis];
}

}  // namespace opsmith
