#include "program/device_memory.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/call.h"
#include "core/registry.h"

namespace opsmith {
namespace {

// A copy of a shape, beside whatever owns the data.
template <typename Memory>
Value with_shape(const OpsmithTensor& type, void* data, Memory memory) {
  struct Storage {
    Memory memory;
    std::array<Index, OPSMITH_MAX_RANK> shape;
  };
  auto storage = std::make_shared<Storage>();
  storage->memory = std::move(memory);
  std::copy_n(type.shape, type.rank, storage->shape.begin());
  return {{data, storage->shape.data(), nullptr, type.size, type.rank, type.dtype},
          std::move(storage)};
}

}  // namespace

std::shared_ptr<void> allocate_bytes(Index bytes, const DeviceContext& context) {
  if (!context.is_cuda()) return {memory::allocate(bytes), memory::Release()};
  return {cuda::allocate(context.stream(), bytes),
          [stream = context.stream()](void* block) { cuda::release(stream, block); }};
}

Value Value::describe(const OpsmithTensor& type) { return with_shape(type, nullptr, nullptr); }

Value Value::allocate(const OpsmithTensor& type, const DeviceContext& context) {
  std::shared_ptr<void> block = allocate_bytes(bytes_of(type), context);
  void* data = block.get();
  return with_shape(type, data, std::move(block));
}

Value Value::of(const Tensor& tensor) {
  auto held = std::make_shared<const Tensor>(tensor);
  return {held->view(), std::move(held)};
}

Value Value::shrunk(const OpsmithTensor& type) const { return with_shape(type, view.data, owner); }

Value Value::step(Index index) const {
  Value part = *this;
  ++part.view.shape;
  --part.view.rank;
  part.view.size /= view.shape[0];
  if (view.data != nullptr) {
    part.view.data = static_cast<char*>(view.data) + index * bytes_of(part.view);
  }
  return part;
}

Value Value::clone(const DeviceContext& context) const {
  if (view.data == nullptr) return *this;
  Value copy = allocate(view, context);
  context.copy_bytes(copy.view.data, view.data, bytes_of(view));
  return copy;
}

Tensor Value::tensor(const DeviceContext& context) const {
  return Tensor::copy_of(view, context, context.place());
}

Tensor to_host(const OpsmithTensor& view, const DeviceContext& context) {
  Tensor tensor(dtype_of(view), shape_of(view));
  context.download(tensor.view().data, view.data, bytes_of(view));
  return tensor;
}

bool read_flag(const OpsmithTensor& flag, const DeviceContext& context) {
  std::uint8_t value = 0;
  context.download(&value, flag.data, 1);
  return value != 0;
}

void advance_counter(const OpsmithTensor& state, const OpsmithTensor& step,
                     const DeviceContext& context) {
  if (!context.is_cuda()) {
    ++static_cast<std::uint64_t*>(state.data)[1];
    return;
  }
  OpsmithTensor pair = step;
  pair.data = state.data;
  Arena arena;
  Call call(Registry::global().get("opsmith.add"), arena);
  call.set_input(0, pair);
  call.set_input(1, step);
  call.infer();
  call.output(0)[0].data = state.data;
  call.launch(call.kernel(context.place()), context);
}

}  // namespace opsmith
