#include "core/tensor.h"

#include <algorithm>

#include "core/allocator.h"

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

Tensor::Tensor(DType dtype, Span<Index> shape, const DeviceContext& context) : dtype_(dtype) {
  if (!context.is_cuda()) {
    *this = Tensor(dtype, shape);
    return;
  }
  struct OnDevice : Owner {
    cuda::Usage usage;
    void* block;
  };
  const auto destroy = [](Owner* self) {
    const std::unique_ptr<OnDevice> owner(static_cast<OnDevice*>(self));
    if (owner->usage.gather(owner->usage.last().handle))
      cuda::release(owner->usage.last(), owner->block);
  };
  set_shape(shape);
  auto* owner = new OnDevice{{1, destroy}, cuda::Usage(context.stream()), nullptr};
  owner_ = Reference(owner);
  usage_ = &owner->usage;
  data_ = owner->block = cuda::allocate(context.stream(), size_ * item_size(dtype));
}

Tensor::Tensor(const OpsmithTensor& view, bool read_only, std::function<void()> release,
               cuda::Stream stream, bool is_lenders)
    : read_only_(read_only) {
  struct Borrowed : Owner {
    cuda::Usage usage;
    std::function<void()> release;
    std::optional<void*> lenders;
  };
  const auto destroy = [](Owner* self) {
    const std::unique_ptr<Borrowed> owner(static_cast<Borrowed*>(self));
    if (!owner->usage.gather(owner->lenders.value_or(owner->usage.last().handle))) return;
    if (!owner->release) return;
    owner->lenders ? owner->release()
                   : cuda::when_done(owner->usage.last(), std::move(owner->release));
  };
  auto* owner = new Borrowed{{1, destroy}, cuda::Usage(stream), std::move(release), {}};
  if (is_lenders) owner->lenders = stream.handle;
  owner_ = Reference(owner);
  usage_ = &owner->usage;
  set_view(view);
}

Tensor::Tensor(const OpsmithTensor& view, bool read_only, std::function<void()> release)
    : read_only_(read_only) {
  struct Foreign : Owner {
    std::function<void()> release;
  };
  const auto destroy = [](Owner* self) {
    auto* foreign = static_cast<Foreign*>(self);
    if (foreign->release) foreign->release();
    delete foreign;
  };
  owner_ = Reference(new Foreign{{1, destroy}, std::move(release)});
  set_view(view);
}

void Tensor::set_view(const OpsmithTensor& view) {
  data_ = view.data;
  dtype_ = dtype_of(view);
  set_shape(shape_of(view));
  enforce(data_ != nullptr || size_ == 0, "a tensor of shape ", shape(), " has no memory");
  // Null data means "absent" to a kernel, so an empty tensor points at something.
  alignas(64) static char nothing;
  if (data_ == nullptr) data_ = &nothing;
  dense_ = view.strides == nullptr || is_dense(shape(), view.strides);
  if (!dense_) std::copy_n(view.strides, rank_, strides_.begin());
}

Tensor Tensor::copy_of(const OpsmithTensor& view, const DeviceContext& context, Place source) {
  Tensor copy(dtype_of(view), shape_of(view), context);
  if (source == context.place()) {
    context.copy(view, copy.view());
  } else {
    enforce(!source.is_cuda(), "memory on ", source.name(),
            " is copied to another device with `to`");
    const Tensor dense = view.strides == nullptr ? Tensor() : copy_of(view);
    context.upload(copy.data_, dense.defined() ? dense.data_ : view.data, bytes_of(view));
  }
  return copy;
}

DeviceContext Tensor::context() const {
  if (usage_ == nullptr) return DeviceContext();
  usage_->move_to(cuda::OnStream::current().value_or(usage_->last().handle));
  return DeviceContext(usage_->last());
}

Tensor Tensor::to(Place target) const {
  if (target == place()) return *this;
  if (usage_ == nullptr) return copy_of(view(), DeviceContext(target));
  const Tensor dense = dense_ ? *this : clone();
  const Tensor host(dtype_, shape());
  dense.context().download(host.data_, dense.data_, bytes_of(view()));
  return host.to(target);
}

Tensor Tensor::reshaped(Span<Index> shape) const {
  enforce(dense_, "the tensor is not dense; clone it first");
  Tensor result = *this;
  result.set_shape(shape);
  enforce(result.size_ <= size_, "a tensor of shape ", this->shape(), " cannot fill the shape ",
          shape);
  return result;
}

Tensor Tensor::transposed() const {
  Tensor result = *this;
  get_strides(view(), result.strides_.data());
  std::reverse(result.shape_.begin(), result.shape_.begin() + rank_);
  std::reverse(result.strides_.begin(), result.strides_.begin() + rank_);
  result.dense_ = is_dense(result.shape(), result.strides_.data());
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
