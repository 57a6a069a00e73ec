// What joins the stages of a formula: temporaries, views, and calls of other ops.
#pragma once

#include "opsmith/args.h"
#include "opsmith/context.h"

namespace opsmith {
namespace sdk {

// A tensor that owns its shape and strides, and perhaps its memory. With no data, it is a shape
// only.
class Layout {
 public:
  Layout() = default;
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() { release(); }

  void release() {
    if (owner_ != nullptr) owner_->release(owner_, memory_);
    owner_ = nullptr;
  }

  [[gnu::noinline]] void make(const Context& ctx, DType dtype, Index item, Span<Index> shape,
                              bool wanted) {
    set_shape(shape);
    Index bytes = item;
    for (const Index dim : shape) {
      if (dim < 0 || __builtin_mul_overflow(bytes, dim, &bytes)) bytes = INT64_MAX;
    }
    tensor_.dtype = static_cast<int>(dtype);
    if (!wanted) return;
    memory_ = tensor_.data = ctx.raw().allocate(&ctx.raw(), bytes);
    if (memory_ == nullptr) ctx.fail("there is no memory for a value of shape {}", {shape});
    owner_ = &ctx.raw();
  }

  [[gnu::noinline]] void slice(const OpsmithTensor& source, Index item, Index axis, Index start,
                               Index length, Index step) {
    take_over(source);
    axis += source.rank;
    if (tensor_.data != nullptr && length != 0) {
      tensor_.data = static_cast<char*>(tensor_.data) + start * strides_[axis] * item;
    }
    shape_[axis] = length;
    strides_[axis] *= step;
    settle();
  }

  [[gnu::noinline]] void broadcast(const OpsmithTensor& source, Span<Index> shape) {
    Layout old;
    old.take_over(source);
    take_over(source);
    set_shape(shape);
    for (Index axis = 0; axis < shape.size(); ++axis) {
      const Index from = axis - shape.size() + source.rank;
      strides_[axis] = from < 0 || source.shape[from] == 1 ? 0 : old.strides_[from];
    }
    settle();
  }

  // False if no strides can do it.
  [[gnu::noinline]] bool reshape(const OpsmithTensor& source, Span<Index> shape) {
    Layout old;
    old.take_over(source);
    take_over(source);
    set_shape(shape);
    if (source.strides == nullptr || source.size == 0 || source.data == nullptr) return true;
    // From the last axis: each run of old dims that lie evenly is shared out among new dims.
    Index from = source.rank;
    Index left = 1;
    Index stride = 1;
    for (Index axis = shape.size(); axis-- > 0;) {
      while (left % shape[axis] != 0) {
        if (source.shape[--from] == 1) continue;
        if (left == 1) stride = old.strides_[from];
        if (old.strides_[from] != stride * left) return false;
        left *= source.shape[from];
      }
      strides_[axis] = stride;
      stride *= shape[axis];
      left /= shape[axis];
    }
    settle();
    return true;
  }

  // Copies the elements of `source`, in order, to this dense tensor.
  void fill(const Context& ctx, const OpsmithTensor& source) const {
    OpsmithTensor target = source;
    target.data = tensor_.data;
    target.strides = nullptr;
    ctx.copy(source, target);
  }

  const OpsmithTensor* get() const { return &tensor_; }

 private:
  void set_shape(Span<Index> shape) {
    if (shape.size() > OPSMITH_MAX_RANK) throw TooManyDims{};
    tensor_.rank = static_cast<int>(shape.size());
    tensor_.strides = nullptr;
    std::uint64_t size = 1;
    for (Index axis = 0; axis < shape.size(); ++axis) size *= shape_[axis] = shape[axis];
    tensor_.size = static_cast<Index>(size);
  }

  void take_over(const OpsmithTensor& source) {
    set_shape({source.shape, source.rank});
    tensor_.data = source.data;
    tensor_.dtype = source.dtype;
    Index dense = 1;
    for (Index axis = source.rank; axis-- > 0; dense *= shape_[axis]) {
      strides_[axis] = source.strides != nullptr ? source.strides[axis] : dense;
    }
  }

  // Recounts the elements, and drops strides that are those of a dense tensor.
  void settle() {
    bool dense = true;
    tensor_.size = 1;
    for (Index axis = tensor_.rank; axis-- > 0; tensor_.size *= shape_[axis]) {
      dense = dense && (shape_[axis] == 1 || strides_[axis] == tensor_.size);
    }
    tensor_.strides = dense || tensor_.size == 0 ? nullptr : strides_;
  }

  Index shape_[OPSMITH_MAX_RANK];
  Index strides_[OPSMITH_MAX_RANK];
  OpsmithTensor tensor_{nullptr, shape_, nullptr, 1, 0, 0};
  const OpsmithContext* owner_ = nullptr;
  void* memory_ = nullptr;
};

// A View of a Layout of its own, which `build` sets up unless there is no source.
template <typename T>
class Laid : private Layout, public View<T> {
 public:
  template <typename Build>
  Laid(bool has_source, const Build& build) : View<T>(has_source ? get() : nullptr) {
    if (has_source) build(static_cast<Layout&>(*this));
  }

  using Layout::release;
};

template <typename T>
Laid<T> slice(const View<T>& source, Index axis, Index start, Index length, Index step) {
  return {source.raw() != nullptr, [&](Layout& layout) {
            layout.slice(*source.raw(), sizeof(T), axis, start, length, step);
          }};
}

template <typename T>
Laid<T> broadcast(const View<T>& source, Span<Index> shape) {
  return {source.raw() != nullptr, [&](Layout& layout) { layout.broadcast(*source.raw(), shape); }};
}

// Copies only if the strides of `source` leave no choice, which the planner avoids for a target.
template <typename T>
Laid<T> reshape(const Context& ctx, const View<T>& source, Span<Index> shape) {
  return {source.raw() != nullptr, [&](Layout& layout) {
            if (layout.reshape(*source.raw(), shape)) return;
            layout.make(ctx, kDType<std::remove_const_t<T>>, sizeof(T), shape, /*wanted=*/true);
            layout.fill(ctx, *source.raw());
          }};
}

// One input or output of a call.
struct Slot : OpsmithSlot {
  // NOLINTBEGIN(google-explicit-constructor)
  Slot() : OpsmithSlot{} {}
  Slot(const OpsmithTensor* tensors, Index size)
      : OpsmithSlot{const_cast<OpsmithTensor*>(tensors), size} {}
  template <typename T>
  Slot(const View<T>& view) : Slot(view.raw(), view.raw() == nullptr ? 0 : 1) {}
  template <typename T>
  Slot(const ViewList<T>& list) : OpsmithSlot(list.raw()) {}
  // NOLINTEND(google-explicit-constructor)
};

// One attr of a call.
struct AttrValue : OpsmithValue {
  AttrValue() : OpsmithValue{} {}
  template <typename T>
  AttrValue(T value) : OpsmithValue(pack(value)) {}  // NOLINT(google-explicit-constructor)
};

template <typename T>
Text dtype_name() {
  return kDTypeNames[static_cast<int>(kDType<T>)];
}

// Runs another op, on this one's threads or stream.
// It is a template for the reason that Context::fail is.
template <typename = void>
void call(const Context& ctx, const OpsmithOp& op, std::initializer_list<Slot> inputs,
          std::initializer_list<AttrValue> attrs, std::initializer_list<Slot> outputs) {
  const OpsmithArgs args{const_cast<Slot*>(inputs.begin()),
                         const_cast<Slot*>(outputs.begin()),
                         const_cast<AttrValue*>(attrs.begin()),
                         nullptr,
                         nullptr,
                         nullptr};
  if (ctx.raw().call(&ctx.raw(), &op, &args) != 0) throw Reported{};
}

}  // namespace sdk

// A dense tensor from the host's cache. If nothing wanted needs it, it has a shape but no data.
template <typename T>
class Temporary : public sdk::Laid<T> {
 public:
  Temporary(const Context& ctx, Span<Index> shape, bool wanted = true)
      : sdk::Laid<T>(true, [&](sdk::Layout& layout) {
          layout.make(ctx, kDType<T>, sizeof(T), shape, wanted);
        }) {}
};

}  // namespace opsmith
