// Runs one node of a session, on ONNX Runtime's memory, and its threads or stream.
#pragma once

#include "hosts/onnxruntime/node.h"

namespace opsmith::ort {

class Kernel {
 public:
  Kernel(const Api& api, const Signature& signature, OpsmithDevice device,
         const OrtKernelInfo* info);

  const Api& api() const { return api_; }

  // Safe from any thread.
  void compute(OrtKernelContext* context) const;

 private:
  DeviceContext device_of(const OrtKernelContext* context) const;
  bool read_input(const OrtKernelContext* context, const OpsmithTensorInfo& info,
                  std::size_t position, OpsmithTensor& tensor) const;
  void* allocate(OrtKernelContext* context, const OpsmithTensorInfo& info, std::size_t position,
                 const OpsmithTensor& tensor) const;
  void settle_outputs(OrtKernelContext* context, const Call& call) const;
  bool is_wanted(std::size_t position) const {
    return position < wanted_.size() && wanted_[position];
  }

  Api api_;
  Node node_;
  Place place_;
  std::vector<bool> wanted_;  // Whether each of the node's outputs has a name.
};

}  // namespace opsmith::ort
