#include "hosts/onnxruntime/kernel.h"

#include "core/host_threads.h"
#include "core/tensor.h"

namespace opsmith::ort {
namespace {

class SessionThreads final : public HostThreads {
 public:
  SessionThreads(const Api& api, const OrtKernelContext* context) : api_(api), context_(context) {}

  void run(Index count, RangeFn body, const void* closure) const override {
    std::pair job(body, closure);
    const auto one = [](void* data, std::size_t index) {
      const auto& [function, argument] = *static_cast<decltype(job)*>(data);
      function(argument, static_cast<Index>(index), static_cast<Index>(index) + 1);
    };
    // It fails only for a null context.
    api_.succeeded(api_->KernelContext_ParallelFor(context_, one, count, 0, &job));
  }

 private:
  const Api& api_;
  const OrtKernelContext* context_;
};

std::size_t count_inputs(const Api& api, const OrtKernelInfo* info) {
  std::size_t count = 0;
  api.check(api->KernelInfo_GetInputCount(info, &count));
  return count;
}

// The GPU of the provider that the node was given to.
int cuda_index(const Api& api, const OrtKernelInfo* info) {
  OrtAllocator* allocator = nullptr;
  api.check(api->KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator));
  const std::shared_ptr<OrtAllocator> owner(allocator, api->ReleaseAllocator);
  const OrtMemoryInfo* memory = nullptr;
  api.check(api->AllocatorGetInfo(allocator, &memory));
  int index = 0;
  api.check(api->MemoryInfoGetId(memory, &index));
  return cuda::find_device(index);
}

// An empty tensor has no memory in ONNX Runtime, but to a kernel, null means one that is not
// wanted.
void* or_somewhere(const void* data) {
  alignas(64) static char nothing = 0;
  return data == nullptr ? &nothing : const_cast<void*>(data);
}

void copy_data(const DeviceContext& device, void* target, const OpsmithTensor& source) {
  if (source.size != 0 && target != source.data) {
    device.copy_bytes(target, source.data, bytes_of(source));
  }
}

}  // namespace

Kernel::Kernel(const Api& api, const Signature& signature, OpsmithDevice device,
               const OrtKernelInfo* info)
    : api_(api),
      node_(signature, attributes_of(api, info), count_inputs(api, info)),
      place_{device, device == kOpsmithCuda ? cuda_index(api, info) : 0} {
  std::size_t count = 0;
  api.check(api->KernelInfo_GetOutputCount(info, &count));
  for (std::size_t position = 0; position < count; ++position) {
    std::size_t size = 0;  // With the terminator.
    api.check(api->KernelInfo_GetOutputName(info, position, nullptr, &size));
    wanted_.push_back(size > 1);
  }
}

DeviceContext Kernel::device_of(const OrtKernelContext* context) const {
  if (!place_.is_cuda()) return DeviceContext();
  cuda::Stream stream{place_.index, nullptr};
  api_.check(api_->KernelContext_GetGPUComputeStream(context, &stream.handle));
  cuda::raise_pending(stream);
  return DeviceContext(stream);
}

bool Kernel::read_input(const OrtKernelContext* context, const OpsmithTensorInfo& info,
                        std::size_t position, OpsmithTensor& tensor) const {
  const OrtValue* value = nullptr;
  api_.check(api_->KernelContext_GetInput(context, position, &value));
  if (value == nullptr) return false;
  ElementType type = kAnyType;
  const Index* dims = nullptr;
  std::size_t rank = 0;
  api_.check(api_->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  const void* data = nullptr;
  api_.check(api_->GetTensorData(value, &data));
  tensor = node_.tensor(info, type, {dims, static_cast<Index>(rank)});
  tensor.data = or_somewhere(data);
  return true;
}

void* Kernel::allocate(OrtKernelContext* context, const OpsmithTensorInfo& info,
                       std::size_t position, const OpsmithTensor& tensor) const {
  OrtValue* value = nullptr;
  api_.check(api_->KernelContext_GetOutput(context, position, tensor.shape, tensor.rank, &value));
  // The model may have declared the type, with no inference to check it.
  ElementType type = kAnyType;
  const Index* dims = nullptr;
  std::size_t rank = 0;
  api_.check(api_->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  if (type != element_type(dtype_of(tensor))) {
    node_.op().refuse(info.where, info.name, " has dtype ", dtype_of(tensor),
                      ", but the model gives it ", dtype_of(node_.tensor(info, type, {})));
  }
  void* data = nullptr;
  api_.check(api_->GetTensorMutableData(value, &data));
  return or_somewhere(data);
}

// Tools that rewrite models name every output, so one that is absent may have to be an empty
// tensor.
void Kernel::settle_outputs(OrtKernelContext* context, const Call& call) const {
  std::size_t least = 0;
  const std::size_t most = node_.each_output(
      call, [&](const Result& result, std::size_t position, OpsmithTensor* tensor) {
        if (result.info->duplicable) least = position + 1;
        if (tensor != nullptr || !is_wanted(position)) return;
        constexpr Index kEmpty = 0;
        OrtValue* value = nullptr;
        api_.check(api_->KernelContext_GetOutput(context, position, &kEmpty, 1, &value));
      });
  if (wanted_.size() < least || wanted_.size() > most) {
    const Op& op = node_.op();
    op.refuse(op.entry().where, "gives ", most, " outputs, but the node has ", wanted_.size());
  }
}

void Kernel::compute(OrtKernelContext* context) const {
  Arena arena;
  Call call = node_.bind(
      arena, [&](const OpsmithTensorInfo& info, std::size_t position, OpsmithTensor& tensor) {
        return read_input(context, info, position, tensor);
      });
  call.infer();
  settle_outputs(context, call);

  const SessionThreads threads(api_, context);
  const DeviceContext device = device_of(context);
  std::vector<Tensor> scratch;
  const auto borrow = [&](const OpsmithTensor& like) {
    return scratch.emplace_back(dtype_of(like), shape_of(like), device).view().data;
  };
  node_.each_output(call, [&](const Result& result, std::size_t position, OpsmithTensor* tensor) {
    const auto& [info, slot] = result;
    if (tensor == nullptr || info->dynamic) return;
    OpsmithTensor target = *tensor;
    target.data = is_wanted(position) ? allocate(context, *info, position, target) : borrow(target);
    if (info->mutated) {
      // An input belongs to the graph, so it is a copy that is updated.
      copy_data(device, target.data, *tensor);
      *tensor = target;
    } else {
      // The caller may have bound it to the memory of an input.
      call.bind_output(slot, tensor - call.output(slot).data(), target);
    }
  });
  // What is left is kept for the gradient, or has a size that only the kernel knows.
  for (std::size_t slot = 0; slot < node_.op().outputs().size(); ++slot) {
    for (OpsmithTensor& tensor : call.output(slot)) {
      if (tensor.data == nullptr) tensor.data = borrow(tensor);
    }
  }

  const int viewed = call.viewed_input();
  if (viewed >= 0 && call.input(viewed)[0].data == call.output(0)[0].data) return;
  call.run(device);

  if (!node_.op().has_dynamic_dims()) return;
  node_.each_output(call, [&](const Result& result, std::size_t position, OpsmithTensor* tensor) {
    if (tensor == nullptr || !result.info->dynamic || !is_wanted(position)) return;
    copy_data(device, allocate(context, *result.info, position, *tensor), *tensor);
  });
}

}  // namespace opsmith::ort
