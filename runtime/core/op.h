// An op as its host knows it: the schema that its proto maker gave, and its kernels.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/arena.h"
#include "core/dtypes.h"
#include "core/error.h"

namespace opsmith {

struct TypeVariable : OpsmithTypeInfo {
  int attr = -1;            // The dtype attr that sets it, if any.
  std::vector<int> inputs;  // Those that can set it, which an acc(T) input cannot.

  bool allows(DType dtype) const { return (dtypes >> static_cast<int>(dtype) & 1U) != 0; }
  std::string allowed_names() const;
};

// How the dtype of an input or output follows from the op's type variables.
struct TensorType {
  int variable = -1;
  DType fixed = DType::kBool;  // If there is no variable.
};

// What a slot of a grad op stands for.
struct GradSlot {
  OpsmithGradRole role;
  int forward;  // The index of the forward op's input or output.
};

class Op {
 public:
  // Runs the proto maker. `entry` must stay loaded for as long as the Op lives.
  Op(const OpsmithOp& entry, std::string library);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  const OpsmithOp& entry() const { return entry_; }
  std::string_view name() const { return entry_.name; }
  const std::string& library() const { return library_; }
  // The name that the registry and programs use: "library.name".
  std::string type() const { return cat(library_, ".", name()); }
  std::string_view doc() const { return doc_; }

  const std::vector<TypeVariable>& types() const { return types_; }
  const std::vector<OpsmithTensorInfo>& inputs() const { return inputs_; }
  const std::vector<OpsmithTensorInfo>& outputs() const { return outputs_; }
  const std::vector<OpsmithAttrInfo>& attrs() const { return attrs_; }
  const std::vector<std::string>& checks() const { return checks_; }
  const TensorType& input_type(std::size_t slot) const { return input_types_[slot]; }
  const TensorType& output_type(std::size_t slot) const { return output_types_[slot]; }
  std::span<const OpsmithKernel> kernels(OpsmithDevice device) const {
    return device == kOpsmithCpu ? std::span(entry_.kernels, entry_.kernel_count)
                                 : std::span(entry_.cuda_kernels, cuda_kernel_count_);
  }
  bool mutates() const { return mutates_; }
  bool has_dynamic_dims() const { return has_dynamic_dims_; }
  // The input that the output's `view_of` names, or -1.
  int view_source() const { return view_source_; }

  // These refuse an unknown name, and suggest the nearest.
  int input_index(std::string_view name) const;
  int output_index(std::string_view name) const;
  int attr_index(std::string_view name) const;

  // The default of an attr in the form that kernels take. Its kind is kUnset if there is none.
  static constexpr int kUnset = -1;
  const OpsmithValue& default_value(std::size_t attr) const { return defaults_[attr]; }

  // The grad op, or null. It takes this op's attrs, and its slots stand for what the next two say.
  const Op* grad() const { return grad_.get(); }
  const std::vector<GradSlot>& grad_inputs() const { return grad_inputs_; }
  const std::vector<GradSlot>& grad_outputs() const { return grad_outputs_; }

  // The grad op's output that holds the gradient of an input, if that has one.
  std::optional<int> gradient_slot(int input) const;

  // Whether the data of an input is read when the outputs with bits in `wanted` are computed.
  bool reads(std::size_t input, std::uint64_t wanted) const {
    return (wanted & ~inputs_[input].unread_by) != 0 || inputs_[input].mutated;
  }

  // Throws a RuleError: "name: message  [where]".
  template <typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const char* where,
                                                     const Parts&... message) const {
    throw RuleError(cat(name(), ": ", message...), where);
  }

 private:
  struct Sink;

  TensorType resolve(const OpsmithTensorInfo& tensor) const;

  const OpsmithOp& entry_;
  std::string library_;
  const char* doc_ = "";
  std::vector<TypeVariable> types_;
  std::vector<OpsmithTensorInfo> inputs_;
  std::vector<OpsmithTensorInfo> outputs_;
  std::vector<OpsmithAttrInfo> attrs_;
  std::vector<std::string> checks_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  int cuda_kernel_count_ = 0;
  bool mutates_ = false;
  bool has_dynamic_dims_ = false;
  int view_source_ = -1;
  Arena arena_;
  std::vector<OpsmithValue> defaults_;
  std::unique_ptr<Op> grad_;
  std::vector<GradSlot> grad_inputs_;
  std::vector<GradSlot> grad_outputs_;
};

}  // namespace opsmith
