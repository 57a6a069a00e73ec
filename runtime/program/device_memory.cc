#include "program/device_memory.h"

#include <algorithm>
#include <cstring>

#include "core/allocator.h"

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

Value Value::describe(const OpsmithTensor& type) { return with_shape(type, nullptr, nullptr); }

Value Value::allocate(const OpsmithTensor& type, const DeviceContext& /*context*/) {
  memory::Block block(memory::allocate(bytes_of(type)));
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
  copy_on_device(view, copy.view.data, context);
  return copy;
}

Tensor Value::tensor() const {
  return {view, /*read_only=*/false, [held = owner] {}};
}

void copy_on_device(const OpsmithTensor& source, void* target, const DeviceContext& /*context*/) {
  std::memcpy(target, source.data, bytes_of(source));
}

void copy_to_host(const OpsmithTensor& source, void* target, const DeviceContext& /*context*/) {
  std::memcpy(target, source.data, bytes_of(source));
}

bool read_flag(const OpsmithTensor& flag, const DeviceContext& context) {
  std::uint8_t value = 0;
  copy_to_host(flag, &value, context);
  return value != 0;
}

void advance_counter(const OpsmithTensor& state, const DeviceContext& /*context*/) {
  ++static_cast<std::uint64_t*>(state.data)[1];
}

}  // namespace opsmith
