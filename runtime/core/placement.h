// Decides where a call runs, from where its inputs are.
#pragma once

#include <vector>

#include "core/call.h"
#include "core/tensor.h"

namespace opsmith {

// Readies the inputs of a call for one device and stream. It must outlive the run.
//
// The stream is that of a `requested` CUDA context; or else this thread's cuda::OnStream; or else
// the first that an input was last used on, other than the default one. Scalars, seeds and portable
// inputs are sent to the device; any other input that is elsewhere is a CheckError.
class Placement {
 public:
  Placement(Call& call, const DeviceContext& requested) : context_(requested) {
    if (call.residents() != nullptr || requested.is_cuda()) settle(call);
  }

  const DeviceContext& context() const { return context_; }

  // Readies one more tensor, such as an output that the caller gave.
  void admit(const Op& op, const OpsmithTensorInfo& info, std::string_view role,
             const Tensor& tensor) const;

 private:
  [[gnu::noinline]] void settle(Call& call);

  DeviceContext context_;
  std::vector<Tensor> uploads_;
};

}  // namespace opsmith
