// A tensor that shares ownership of its memory.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <utility>

#include "core/device_context.h"
#include "core/dtypes.h"
#include "core/error.h"
#include "core/layout.h"

namespace opsmith {

// Copying a Tensor shares the elements; `clone` copies them.
class Tensor {
 public:
  // A tensor that holds nothing, not even a shape.
  Tensor() {}  // NOLINT(modernize-use-equals-default)

  // Dense and uninitialised.
  Tensor(DType dtype, Span<Index> shape);
  Tensor(DType dtype, Span<Index> shape, const DeviceContext& context);

  // Views memory that belongs to something else. `release` runs once no tensor uses it.
  Tensor(const OpsmithTensor& view, bool read_only, std::function<void()> release);

  // The same for device memory, which is ready for work on `stream`. If that is the lender's own
  // stream, it is made to wait for ours; otherwise `release` waits until the work is done.
  Tensor(const OpsmithTensor& view, bool read_only, std::function<void()> release,
         cuda::Stream stream, bool is_lenders);

  template <typename T>
  static Tensor from(Span<Index> shape, Span<T> values) {
    Tensor tensor(kDType<T>, shape);
    enforce(values.size() == tensor.size(), "the shape ", shape, " needs ", tensor.size(),
            " values, but got ", values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  // A dense copy of any view, on the context's device. The view is of host memory, or of `source`.
  static Tensor copy_of(const OpsmithTensor& view, const DeviceContext& context = DeviceContext(),
                        Place source = {});

  bool defined() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  int rank() const { return rank_; }
  Index size() const { return size_; }
  Span<Index> shape() const { return {shape_.data(), rank_}; }
  bool dense() const { return dense_; }
  bool read_only() const { return read_only_; }
  Tensor clone() const { return copy_of(view(), context(), place()); }

  Place place() const {
    return usage_ == nullptr ? Place() : Place{kOpsmithCuda, usage_->last().device};
  }

  // This tensor if it is there already, or else a dense copy. One to the CPU waits for the device.
  Tensor to(Place target) const;

  // Call it before work on the tensor is given to `context`, which then waits for its earlier work.
  void use_on(const DeviceContext& context) const {
    if (usage_ != nullptr) usage_->move_to(context.stream().handle);
  }

  // Where work on this tensor alone goes. It has been readied for use there.
  DeviceContext context() const;

  // Null on the CPU.
  cuda::Usage* usage() const { return usage_; }

  // Shares the first elements of a dense tensor, as many as `shape` has.
  Tensor reshaped(Span<Index> shape) const;

  // Shares the elements, with the axes in the opposite order.
  Tensor transposed() const;

  // The first element, if T is the tensor's dtype.
  template <typename T>
  T* data() const {
    enforce(kDType<std::remove_const_t<T>> == dtype_, "the tensor holds ", dtype_, ", not ",
            kDType<std::remove_const_t<T>>);
    return static_cast<T*>(data_);
  }

  // All elements of a dense tensor on the CPU.
  template <typename T>
  std::span<T> values() const {
    enforce(dense_, "the tensor is not dense; clone it first");
    enforce(usage_ == nullptr, "the tensor is on a GPU; use its `to` first");
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  // Valid while this very Tensor object is alive and unchanged.
  OpsmithTensor view() const {
    return {data_, shape_.data(), dense_ ? nullptr : strides_.data(),
            size_, rank_,         static_cast<int>(dtype_)};
  }

 private:
  // Counts references. A tensor's own memory begins with one, which saves an allocation.
  struct Owner {
    std::atomic<Index> references;
    void (*destroy)(Owner*);
  };

  class Reference {
   public:
    explicit Reference(Owner* owner = nullptr) : owner_(owner) {}
    Reference(const Reference& other) : owner_(other.owner_) {
      if (owner_ != nullptr) owner_->references.fetch_add(1, std::memory_order_relaxed);
    }
    Reference(Reference&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)) {}
    Reference& operator=(Reference other) noexcept {
      std::swap(owner_, other.owner_);
      return *this;
    }
    ~Reference() {
      if (owner_ == nullptr) return;
      // A sole owner has nobody to race with, and so skips the locked instruction.
      if (owner_->references.load(std::memory_order_acquire) == 1 ||
          owner_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        owner_->destroy(owner_);
      }
    }

   private:
    Owner* owner_;
  };

  void set_shape(Span<Index> shape);
  void set_view(const OpsmithTensor& view);

  Reference owner_;
  cuda::Usage* usage_ = nullptr;  // Within the owner.
  void* data_ = nullptr;
  Index size_ = 0;
  DType dtype_ = DType::kFloat32;
  int rank_ = 0;
  bool dense_ = true;
  bool read_only_ = false;
  // Only the first `rank_` are set: clearing the rest would be a tenth of a small call.
  std::array<Index, OPSMITH_MAX_RANK> shape_;
  std::array<Index, OPSMITH_MAX_RANK> strides_;
};

}  // namespace opsmith
