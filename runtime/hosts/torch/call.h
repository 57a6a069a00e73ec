// One call of an op on PyTorch's tensors, with its allocator, its threads and its current stream.
#pragma once

#include <vector>

#include "core/call.h"
#include "hosts/torch/shim.h"

namespace opsmith::torch {

// In PyTorch's codes. An index of -1 is none, or for a GPU the current one.
struct Device {
  int type = shim.cpu;
  int index = -1;
};

// Whether the op's caller says which outputs it wants, as it does for a grad op.
bool takes_wanted(const Op& op);

// Add the inputs and attrs, then `run`, then take the outputs.
class TorchCall {
 public:
  // `wanted` has a bit for each output.
  TorchCall(const Op& op, Arena& arena, std::uint64_t wanted)
      : op_(op), arena_(arena), call_(op, arena), wanted_(wanted) {}

  Call& call() { return call_; }

  // Fills in `tensor`, which is an item of the input `slot`. `source` must outlive the call.
  void bind(std::size_t slot, OpsmithTensor& tensor, AtenTensor* source);

  // For an op without inputs.
  void set_device(Device device);

  // Runs the checks, and allocates the outputs. Returns how many elements the call touches.
  Index prepare();

  // Needs no GIL.
  void run();

  // In the order of their slots and items. An output that is absent or not wanted has none.
  std::vector<OwnedTensor>& outputs() { return outputs_; }

 private:
  struct Resident {
    const OpsmithTensor* tensor;
    int device;
  };

  template <typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(std::size_t slot, const OpsmithTensor& tensor,
                                                     const Parts&... why) const {
    const OpsmithTensorInfo& info = op_.inputs()[slot];
    op_.refuse(info.where, argument_name(info, &tensor - call_.input(slot).data()), why...);
  }

  void bind_data(std::size_t slot, OpsmithTensor& tensor, AtenTensor* source);
  [[gnu::noinline]] void run_on_cuda();
  [[gnu::noinline]] void settle_dynamic_outputs();

  const Op& op_;
  Arena& arena_;
  Call call_;
  std::uint64_t wanted_;
  Device device_;
  Index elements_ = 0;
  std::vector<Resident> residents_;
  std::vector<OwnedTensor> copies_;
  std::vector<OwnedTensor> outputs_;
};

}  // namespace opsmith::torch
