#include "hosts/torch/call.h"

#include <algorithm>
#include <map>

#include "core/host_threads.h"
#include "core/layout.h"
#include "core/placement.h"

namespace opsmith::torch {
namespace {

class TorchThreads final : public HostThreads {
 public:
  static int count() {
    std::uint32_t threads = 1;
    check(shim.get_num_threads(&threads), "count its threads");
    return static_cast<int>(threads);
  }

  void run(Index count, RangeFn body, const void* closure) const override {
    struct Job {
      RangeFn body;
      const void* closure;
    } job{body, closure};
    const auto part = [](Index begin, Index end, void* state) {
      const Job& own = *static_cast<Job*>(state);
      own.body(own.closure, begin, end);
    };
    failed_ = failed_ || shim.parallel_for(0, count, /*grain=*/1, part, &job) != 0;
  }

  bool failed() const { return failed_; }

 private:
  mutable bool failed_ = false;
};

// PyTorch gives an empty tensor no memory, but to a kernel null data means "not wanted".
alignas(256) char nothing[256];

using Strides = std::array<Index, OPSMITH_MAX_RANK>;

// As PyTorch has them for a contiguous tensor, where a dim of 0 counts as 1.
Strides dense_strides(const OpsmithTensor& tensor) {
  Strides strides;
  Index stride = 1;
  for (int axis = tensor.rank; axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<Index>(tensor.shape[axis], 1);
  }
  return strides;
}

OwnedTensor clone(AtenTensor* tensor) {
  AtenTensor* copy = nullptr;
  check(shim.clone(tensor, &copy), "copy a tensor");
  return OwnedTensor(copy);
}

}  // namespace

bool takes_wanted(const Op& op) {
  return std::ranges::any_of(op.outputs(), &OpsmithTensorInfo::on_request);
}

void TorchCall::bind(std::size_t slot, OpsmithTensor& tensor, AtenTensor* source) {
  if (get(shim.get_layout, source) != shim.strided) {
    refuse(slot, tensor, " is sparse, or has another layout than torch.strided; use .to_dense()");
  }
  const int device = get(shim.get_device_type, source);
  if (device != shim.cpu && device != shim.cuda) {
    refuse(slot, tensor, " is on a device other than the CPU and CUDA");
  }
  const std::optional<DType> dtype = shim.find_dtype(get(shim.get_dtype, source));
  if (!dtype) refuse(slot, tensor, " has a dtype that opsmith does not have");
  const Span<Index> shape(get(shim.get_sizes, source), get(shim.get_dim, source));
  // The shape is copied, since another thread may resize the tensor once the GIL is released.
  tensor = {.data = nullptr,
            .shape = arena_.copy(shape.data(), shape.size()),
            .strides = nullptr,
            .size = count_elements(shape),
            .rank = static_cast<int>(shape.size()),
            .dtype = static_cast<int>(*dtype)};
  if (tensor.size < 0) refuse(slot, tensor, " has too many elements");
  if (device == shim.cuda) {
    residents_.push_back({&tensor, get(shim.get_device_index, source)});
    if (residents_.size() == 1) device_ = {device, residents_[0].device};
  }
  if (!op_.reads(slot, wanted_)) return;
  tensor.data = nothing;
  if (tensor.size != 0) bind_data(slot, tensor, source);
}

void TorchCall::bind_data(std::size_t slot, OpsmithTensor& tensor, AtenTensor* source) {
  const bool mutated = op_.inputs()[slot].mutated;
  // To ask for a writable pointer would copy a tensor that is shared until its first write.
  tensor.data = mutated ? get(shim.get_mutable_data, source)
                        : const_cast<void*>(get(shim.get_const_data, source));
  if (tensor.data == nullptr) refuse(slot, tensor, " has no memory");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % item_size(dtype_of(tensor)) != 0) {
    if (mutated) call_.refuse_read_only(slot);
    return bind_data(slot, tensor, copies_.emplace_back(clone(source)).get());
  }
  const Index* strides = get(shim.get_strides, source);
  if (!is_dense(shape_of(tensor), strides)) tensor.strides = arena_.copy(strides, tensor.rank);
  elements_ += tensor.size;
}

void TorchCall::set_device(Device device) {
  if (device.type != shim.cpu && device.type != shim.cuda && device.type != shim.meta) {
    op_.refuse(op_.entry().where, "the device must be the CPU or CUDA");
  }
  device_ = device;
}

Index TorchCall::prepare() {
  call_.infer();
  outputs_.reserve(op_.outputs().size());
  if (device_.type == shim.cuda) cuda::find_device(device_.index);
  for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
    if (op_.outputs()[slot].on_request && (wanted_ >> slot & 1U) == 0) call_.decline(slot);
    for (OpsmithTensor& output : call_.output(slot)) {
      AtenTensor* tensor = nullptr;
      if (shim.empty_strided(output.rank, output.shape, dense_strides(output).data(),
                             shim.dtypes[output.dtype], device_.type, device_.index,
                             &tensor) != 0) {
        fail_to(cat("allocate ", dtype_of(output), shape_of(output), " for ", op_.name()).c_str());
      }
      outputs_.emplace_back(tensor);
      output.data = output.size == 0 ? nothing : get(shim.get_mutable_data, tensor);
      elements_ += output.size;
    }
  }
  return elements_;
}

void TorchCall::run() {
  if (device_.type == shim.meta) return;
  if (device_.type == shim.cuda) {
    run_on_cuda();
  } else {
    const TorchThreads threads;
    call_.run(DeviceContext({}, TorchThreads::count()));
    if (threads.failed()) fail_to("run its threads");
  }
  if (op_.has_dynamic_dims()) settle_dynamic_outputs();
}

// The core makes the stream's device the current one while the kernel runs.
void TorchCall::run_on_cuda() {
  if (shim.get_cuda_stream == nullptr) throw Error("this PyTorch was built without CUDA");
  const int index =
      outputs_.empty() ? device_.index : get(shim.get_device_index, outputs_[0].get());
  cuda::Stream stream{index, nullptr};
  check(shim.get_cuda_stream(index, &stream.handle), "give its current stream");

  // Streams are the caller's to order, as for PyTorch's own ops. These only name the devices.
  std::map<int, cuda::Usage> usages;
  const auto place = [&](const OpsmithTensor& tensor, int device) {
    const auto found = usages.try_emplace(device, cuda::Stream{device, stream.handle}).first;
    call_.set_resident(tensor, found->second);
  };
  for (const auto& [tensor, device] : residents_) {
    if (tensor->data != nullptr) place(*tensor, device);
  }
  for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
    for (const OpsmithTensor& tensor : call_.input(slot)) {
      if (tensor.data == nullptr) place(tensor, index);
    }
  }
  call_.run(Placement(call_, DeviceContext(stream)).context());
}

void TorchCall::settle_dynamic_outputs() {
  auto owned = outputs_.begin();
  for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
    for (const OpsmithTensor& output : call_.output(slot)) {
      OwnedTensor& tensor = *owned++;
      if (!op_.outputs()[slot].dynamic) continue;
      const Index allocated = count_elements({get(shim.get_sizes, tensor.get()), output.rank});
      AtenTensor* front = nullptr;
      check(shim.reinterpret(tensor.get(), output.rank, output.shape, dense_strides(output).data(),
                             /*offset=*/0, &front),
            "shrink a tensor");
      tensor.reset(front);
      // A small result should not keep a large block alive, nor have it saved by torch.save.
      if (output.size < allocated / 2) tensor = clone(front);
    }
  }
}

}  // namespace opsmith::torch
