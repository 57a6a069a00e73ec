// The tensors that a run holds on its device.
#pragma once

#include <array>
#include <memory>

#include "core/device_context.h"
#include "core/tensor.h"

namespace opsmith {

// Uninitialised. On CUDA it is freed in the order of the context's stream.
std::shared_ptr<void> allocate_bytes(Index bytes, const DeviceContext& context);

// A dense tensor on the device of a run. It is far lighter than a Tensor, and may be only a shape.
struct Value {
  OpsmithTensor view{};
  // Keeps the data and the shape alive. Null if both last for the whole run.
  std::shared_ptr<const void> owner{};

  // Has the dtype and shape of `type`, and no data.
  static Value describe(const OpsmithTensor& type);

  // The same, with uninitialised memory.
  static Value allocate(const OpsmithTensor& type, const DeviceContext& context);

  // Shares the memory of a dense tensor.
  static Value of(const Tensor& tensor);

  // Shares its first elements, as many as `type` has.
  Value shrunk(const OpsmithTensor& type) const;

  // Shares one index of its first axis.
  Value step(Index index) const;

  Value clone(const DeviceContext& context) const;

  // A copy, on the same device.
  Tensor tensor(const DeviceContext& context) const;
};

// Waits for a copy of a dense tensor.
Tensor to_host(const OpsmithTensor& view, const DeviceContext& context);

// Waits for the value of a bool scalar.
bool read_flag(const OpsmithTensor& flag, const DeviceContext& context);

// Adds 1 to the counter of a (seed, counter), without waiting. On CUDA, `step` is a {0, 1} there.
void advance_counter(const OpsmithTensor& state, const OpsmithTensor& step,
                     const DeviceContext& context);

}  // namespace opsmith
