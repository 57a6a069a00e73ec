// The second half of the call path: layouts, overlap and the launch.
#include <algorithm>
#include <list>

#include "core/call.h"
#include "core/fault.h"
#include "core/layout.h"
#include "core/registry.h"
#include "core/tensor.h"

namespace opsmith {
namespace {

// Stands a dense, private tensor in for an argument during one launch.
class Stand {
 public:
  Stand(OpsmithTensor& argument, bool written, const DeviceContext& context)
      : argument_(&argument),
        original_(argument),
        dense_(dtype_of(argument), shape_of(argument), context),
        written_(written) {
    argument.data = dense_.view().data;
    argument.strides = nullptr;
  }
  Stand(const Stand&) = delete;
  ~Stand() { *argument_ = original_; }

  void copy_in(const DeviceContext& context) const { context.copy(original_, *argument_); }

  void copy_out(const DeviceContext& context) const {
    if (written_) context.copy(*argument_, original_);
  }

 private:
  OpsmithTensor* argument_;
  OpsmithTensor original_;
  Tensor dense_;
  bool written_;
};

}  // namespace

void Call::bind_output(std::size_t slot, std::size_t item, const OpsmithTensor& target) {
  const OpsmithTensorInfo& info = op_->outputs()[slot];
  OpsmithTensor& wanted = output(slot)[item];
  if (info.dynamic) {
    op_->refuse(info.where, "the shape of ", info.name,
                " depends on the data, so it cannot be written to an array that is given");
  }
  if (target.dtype != wanted.dtype || shape_of(target) != shape_of(wanted)) {
    op_->refuse(info.where, "the array given for ", argument_name(info, item), " is ",
                dtype_of(target), shape_of(target), ", but the result is ", dtype_of(wanted),
                shape_of(wanted));
  }
  if (may_overlap_itself(target)) {
    op_->refuse(info.where, "the array given for ", argument_name(info, item),
                " has elements that share memory");
  }
  for (std::size_t other = 0; other < op_->outputs().size(); ++other) {
    for (const OpsmithTensor& tensor : output(other)) {
      if (may_overlap(tensor, target)) {
        op_->refuse(info.where, "the arrays given for ", op_->outputs()[other].name, " and ",
                    argument_name(info, item), " overlap");
      }
    }
  }
  wanted = target;
  foreign_outputs_ = true;
}

void Call::refuse_read_only(std::size_t slot) const {
  const OpsmithTensorInfo& info = op_->inputs()[slot];
  op_->refuse(info.where, info.name, " is updated in place, so it must be a writable array that ",
              "needs no conversion: aligned, and in native byte order");
}

void Call::check_mutated() const {
  const auto check_apart = [&](const OpsmithTensorInfo& info, const OpsmithTensor& tensor,
                               const auto& infos, const OpsmithSlot* slots) {
    for (std::size_t slot = 0; slot < infos.size(); ++slot) {
      for (const OpsmithTensor& other : items(slots[slot])) {
        if (&other != &tensor && may_overlap(tensor, other)) {
          op_->refuse(info.where, info.name, " is updated in place, but overlaps ",
                      infos[slot].name);
        }
      }
    }
  };
  for (std::size_t slot = 0; slot < op_->inputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op_->inputs()[slot];
    if (!info.mutated) continue;
    for (const OpsmithTensor& tensor : input(slot)) {
      if (may_overlap_itself(tensor)) {
        op_->refuse(info.where, info.name, " is updated in place, but its elements share memory");
      }
      check_apart(info, tensor, op_->inputs(), args_.inputs);
      check_apart(info, tensor, op_->outputs(), args_.outputs);
    }
  }
}

bool Call::can_write_directly(const OpsmithTensorInfo& info, const OpsmithTensor& target) const {
  if (target.strides != nullptr && !info.strided) return false;
  for (std::size_t slot = 0; slot < op_->inputs().size(); ++slot) {
    for (const OpsmithTensor& tensor : input(slot)) {
      if (may_overlap(tensor, target) && !(op_->entry().in_place && same_view(tensor, target))) {
        return false;
      }
    }
  }
  return true;
}

[[gnu::flatten]] void Call::run(const DeviceContext& context) {
  if (op_->mutates()) check_mutated();
  bool plain = !foreign_outputs_;
  for (std::size_t slot = 0; slot < op_->inputs().size(); ++slot) {
    for (const OpsmithTensor& tensor : input(slot)) plain = plain && tensor.strides == nullptr;
  }
  if (plain) {
    launch(kernel(context.place()), context);
  } else {
    run_staged(context);
  }
}

void Call::run_staged(const DeviceContext& context) {
  const OpsmithKernel& chosen = kernel(context.place());
  std::list<Stand> stands;
  for (std::size_t slot = 0; slot < op_->inputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op_->inputs()[slot];
    for (OpsmithTensor& tensor : input(slot)) {
      if (tensor.strides == nullptr || tensor.data == nullptr || info.strided ||
          !op_->reads(slot, ~std::uint64_t{0})) {
        continue;
      }
      stands.emplace_back(tensor, info.mutated, context).copy_in(context);
    }
  }
  for (std::size_t slot = 0; slot < op_->outputs().size() && foreign_outputs_; ++slot) {
    for (OpsmithTensor& tensor : output(slot)) {
      if (!can_write_directly(op_->outputs()[slot], tensor))
        stands.emplace_back(tensor, true, context);
    }
  }
  launch(chosen, context);
  for (const Stand& stand : stands) stand.copy_out(context);
}

int call_from_kernel(const OpsmithContext* context, const OpsmithOp* entry,
                     const OpsmithArgs* args) noexcept {
  return serve(*context, [&] {
    const Op& op = Registry::global().resolve(*entry);
    Arena arena;
    Call call(op, arena);
    for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
      const auto [items, count] = args->inputs[slot];
      std::copy_n(items, count, call.add_input(slot, count).begin());
    }
    for (std::size_t i = 0; i < op.attrs().size(); ++i) call.set_attr(i, args->attrs[i]);
    call.infer();
    for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
      const auto [items, count] = args->outputs[slot];
      const bool unwanted =
          std::all_of(items, items + count, [](auto& item) { return item.data == nullptr; });
      if (op.outputs()[slot].on_request && unwanted) call.decline(slot);
      for (std::size_t item = 0; item < call.output(slot).size(); ++item) {
        enforce(count == std::ssize(call.output(slot)), op.name(),
                " gave other outputs than expected");
        call.bind_output(slot, item, items[item]);
      }
    }
    call.run(context->cuda == nullptr
                 ? DeviceContext({}, context->threads)
                 : DeviceContext(cuda::Stream{context->cuda->index, context->stream}));
  });
}

void Call::restore_bounds() const {
  for (OpsmithDynamicDim* use = args_.dynamic_dims; use != nullptr; use = use->next) {
    *use->dim = use->bound;
    use->output->size = count_elements(shape_of(*use->output));
    use->decided = false;
  }
}

void Call::check_decided() const {
  for (const OpsmithDynamicDim* use = args_.dynamic_dims; use != nullptr; use = use->next) {
    if (use->decided) continue;
    op_->refuse(op_->entry().where, "the kernel did not give the dynamic dim ", use->name,
                " its size; call args.", use->name, ".set(size)");
  }
}

int Call::launch_on_cuda(const OpsmithKernel& kernel, OpsmithContext& raw,
                         cuda::Stream stream) const {
  const cuda::KernelScope scope(raw, stream, &op_->entry(), op_->mutates());
  return kernel.run(&raw, &args_);
}

void Call::launch(const OpsmithKernel& kernel, const DeviceContext& context) const {
  FaultLog faults;
  OpsmithContext raw = context.raw(&faults);
  if (args_.dynamic_dims != nullptr) restore_bounds();
  const int status =
      context.is_cuda() ? launch_on_cuda(kernel, raw, context.stream()) : kernel.run(&raw, &args_);
  if (status != 0 || faults.failed()) faults.raise(*op_, args_);
  if (args_.dynamic_dims != nullptr) check_decided();
}

}  // namespace opsmith
