// The one call path. Every host runs an op through these steps:
//
//   Call call(op, arena);
//   call.set_input(...), call.set_attr(...)   for each argument
//   call.infer();                             checks, dtypes, output shapes
//   call.output(i)[j].data = ...              or bind_output, or decline
//   call.run(context);                        after which dynamic dims have their real sizes
#pragma once

#include <span>

#include "core/arena.h"
#include "core/attribute.h"
#include "core/device_context.h"
#include "core/op.h"

namespace opsmith {

// Borrows its arguments and keeps its own state in an arena, which must outlive it.
class Call {
 public:
  Call(const Op& op, Arena& arena) : op_(&op), arena_(&arena) {
    const auto slots = arena.allocate<OpsmithSlot>(op.inputs().size() + op.outputs().size());
    for (OpsmithSlot& slot : slots) slot = {};
    const auto attrs = arena.allocate<OpsmithValue>(op.attrs().size());
    for (std::size_t i = 0; i < attrs.size(); ++i) attrs[i] = op.default_value(i);
    args_ = {slots.data(),       slots.data() + op.inputs().size(),
             attrs.data(),       nullptr,
             op.inputs().data(), nullptr};
  }

  const Op& op() const { return *op_; }
  const OpsmithArgs& args() const { return args_; }

  // Makes room for the tensors of an input, for the caller to fill in. An input left alone is
  // absent. Until `run`, data may be null and dims may be OPSMITH_UNKNOWN.
  std::span<OpsmithTensor> add_input(std::size_t slot, std::size_t count) {
    const auto items = arena_->allocate<OpsmithTensor>(count);
    args_.inputs[slot] = {items.data(), static_cast<Index>(count)};
    return items;
  }
  void set_input(std::size_t slot, const OpsmithTensor& tensor) { add_input(slot, 1)[0] = tensor; }

  // Says that the tensor of an input is in device memory. Without this it is the host's.
  void set_resident(const OpsmithTensor& input, cuda::Usage& usage) {
    const Resident resident{&input, &usage, residents_};
    residents_ = arena_->copy(&resident, 1);
  }

  struct Resident {
    const OpsmithTensor* input;
    cuda::Usage* usage;  // Null for host data that is to be sent wherever the call runs.
    const Resident* next;
  };
  const Resident* residents() const { return residents_; }

  // For values that have no device of their own, such as a list in Python.
  void set_portable(const OpsmithTensor& input) {
    const Resident resident{&input, nullptr, residents_};
    residents_ = arena_->copy(&resident, 1);
  }

  // An attr left alone takes its default.
  void set_attr(std::size_t index, const OpsmithValue& value) {
    args_.attrs[index] = to_kernel_form(*op_, op_->attrs()[index], value, *arena_);
  }
  void set_attrs(const AttributeMap& attrs);

  // For an op without inputs, whose caller says where it runs.
  Place parse_place(std::string_view name) const;

  // Runs the checks that need only attrs.
  void check_attrs();

  // Runs all checks, and gives each output its count, dtype and shape, with no data yet. A dynamic
  // dim is at its bound, so that the shape says how much memory to give.
  void infer();

  // After `infer`, for a caller that will not run the call: makes dynamic dims OPSMITH_UNKNOWN.
  void forget_dynamic_dims();

  // After `infer`: the input whose very memory is the result, or -1. A caller that can share it
  // need not run the call.
  int viewed_input() const {
    const int slot = op_->view_source();
    const bool shares = slot >= 0 && output(0).size() == 1 && input(slot)[0].strides == nullptr &&
                        input(slot)[0].size == output(0)[0].size;
    return shares ? slot : -1;
  }

  std::span<OpsmithTensor> input(std::size_t slot) const { return items(args_.inputs[slot]); }
  std::span<OpsmithTensor> output(std::size_t slot) const { return items(args_.outputs[slot]); }

  // Leaves an `on_request` output uncomputed. For one item of a list, leave its data null instead.
  void decline(std::size_t slot) { args_.outputs[slot].count = 0; }

  // Has the result written to memory of the caller's, which may have any layout or overlap.
  void bind_output(std::size_t slot, std::size_t item, const OpsmithTensor& target);

  // Throws the CheckError for a mutable input that its host cannot write.
  [[noreturn]] void refuse_read_only(std::size_t slot) const;

  // Runs the kernel, through dense copies of the arguments that it cannot take as they are.
  void run(const DeviceContext& context);

  // For callers whose arguments are all dense and apart, and who run the call many times.
  const OpsmithKernel& kernel(Place place) const;
  void launch(const OpsmithKernel& kernel, const DeviceContext& context) const;

  // After `infer`: a call of the grad op with this call's attrs, inputs and outputs. The caller
  // adds the inputs whose role is kOpsmithOutputGradient.
  Call gradient() const;

 private:
  static std::span<OpsmithTensor> items(const OpsmithSlot& slot) {
    return {slot.items, static_cast<std::size_t>(slot.count)};
  }

  void bind_types();
  DType choose_dtype(const TypeVariable& variable) const;
  std::size_t source_of(const TypeVariable& variable) const;
  [[noreturn, gnu::cold, gnu::noinline]] void refuse_dtype(const TypeVariable& variable,
                                                           DType dtype) const;
  [[noreturn, gnu::cold, gnu::noinline]] void refuse_input(std::size_t slot,
                                                           const OpsmithTensor* tensor) const;
  [[noreturn, gnu::cold, gnu::noinline]] void refuse_kernel(Place place) const;
  void finish_outputs();
  [[gnu::noinline]] void restore_bounds() const;
  [[gnu::noinline]] void check_decided() const;
  DType dtype_for(const TensorType& type, const OpsmithTensorInfo& info) const;
  [[gnu::noinline]] void check_mutated() const;
  bool can_write_directly(const OpsmithTensorInfo& info, const OpsmithTensor& target) const;
  [[gnu::noinline]] int launch_on_cuda(const OpsmithKernel& kernel, OpsmithContext& raw,
                                       cuda::Stream stream) const;
  [[gnu::noinline]] void run_staged(const DeviceContext& context);

  const Op* op_;
  Arena* arena_;
  OpsmithArgs args_;
  std::uint64_t dtypes_ = 0;  // As in OpsmithKernel.
  const Resident* residents_ = nullptr;
  bool foreign_outputs_ = false;
};

// OpsmithContext::call.
int call_from_kernel(const OpsmithContext* context, const OpsmithOp* entry,
                     const OpsmithArgs* args) noexcept;

// "x", or "xs[2]" for an item of a list.
std::string argument_name(const OpsmithTensorInfo& info, std::size_t item);

}  // namespace opsmith
