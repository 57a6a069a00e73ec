// The light interface through which an op describes itself to its host.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/values.h"

namespace opsmith {

class OpProtoMaker {
 public:
  explicit OpProtoMaker(OpsmithProtoSink* sink) : sink_(sink) {}

  void doc(const char* text) { sink_->set_doc(sink_, text); }

  template <typename... Allowed>
  void type(const char* name, const char* where) {
    const OpsmithTypeInfo info{name, ((1U << static_cast<int>(kDType<Allowed>)) | ...), where};
    sink_->add_type(sink_, &info);
  }

  void input(const OpsmithTensorInfo& info) { sink_->add_input(sink_, &info); }
  void output(const OpsmithTensorInfo& info) { sink_->add_output(sink_, &info); }
  void attr(const OpsmithAttrInfo& info) { sink_->add_attr(sink_, &info); }

  template <typename Default>
  void attr(OpsmithAttrInfo info, Default value) {
    info.has_default = true;
    info.default_value = pack(value);
    attr(info);
  }

  void check(const char* text) { sink_->add_check(sink_, text); }

  // These wire the grad op's slots to this op's.
  void pass_input(const char* name) { wire(kOpsmithForwardInput, name, name); }
  void pass_output(const char* name) { wire(kOpsmithForwardOutput, name, name); }
  void output_grad(const char* name, const char* slot) { wire(kOpsmithOutputGradient, name, slot); }
  void input_grad(const char* name, const char* slot) { wire(kOpsmithInputGradient, name, slot); }

 private:
  void wire(OpsmithGradRole role, const char* forward, const char* grad) {
    sink_->wire_grad(sink_, role, forward, grad);
  }

  OpsmithProtoSink* sink_;
};

// For `unread_by`: the op uses only the shape of this input.
inline constexpr std::uint64_t kShapeOnly = ~std::uint64_t{0};

}  // namespace opsmith
