// One use of an op in a model: its attrs, and which of the node's inputs and outputs are which.
#pragma once

#include "core/call.h"
#include "core/layout.h"
#include "hosts/onnxruntime/attributes.h"
#include "hosts/onnxruntime/signature.h"

namespace opsmith::ort {

class Node {
 public:
  // Runs the checks that need no tensors.
  Node(const Signature& signature, const AttributeReader& read, std::size_t input_count);

  const Op& op() const { return signature_.op; }

  struct Range {
    std::size_t first;
    std::size_t count;
  };
  // The positions of the tensors of an input.
  Range positions(std::size_t slot) const { return inputs_[slot]; }

  // A call with the node's attrs and inputs. `get(info, position, tensor)` fills in a tensor, or
  // gives false for one that is left out.
  template <typename Get>
  Call bind(Arena& arena, const Get& get) const {
    Call call(op(), arena);
    for (const auto& [index, value] : attrs_) call.set_attr(index, value);
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      const auto items = call.add_input(slot, inputs_[slot].count);
      for (std::size_t i = 0; i < items.size(); ++i) {
        // ONNX Runtime lets no item of a list be left out.
        if (!get(op().inputs()[slot], inputs_[slot].first + i, items[i])) call.add_input(slot, 0);
      }
    }
    return call;
  }

  // After `infer`: calls `visit(result, position, tensor)` for each of the node's outputs, with
  // null for one that is absent. Gives how many there are.
  template <typename Visit>
  std::size_t each_output(const Call& call, const Visit& visit) const {
    std::size_t position = 0;
    for (const Result& result : signature_.results) {
      const auto items = result.info->mutated ? call.input(result.slot) : call.output(result.slot);
      if (items.empty() && !result.info->duplicable) visit(result, position++, nullptr);
      for (OpsmithTensor& tensor : items) visit(result, position++, &tensor);
    }
    return position;
  }

  // A dense tensor with no data yet.
  OpsmithTensor tensor(const OpsmithTensorInfo& info, ElementType type, Span<Index> shape) const {
    const auto dtype = to_dtype(type);
    if (!dtype) {
      op().refuse(info.where, info.name, " has the ONNX element type ", static_cast<int>(type),
                  ", which is none of opsmith's dtypes");
    }
    return {nullptr,
            shape.begin(),
            nullptr,
            count_elements(shape),
            static_cast<int>(shape.size()),
            static_cast<int>(*dtype)};
  }

 private:
  void check_version(const AttributeReader& read) const;
  void find_inputs(const AttributeReader& read, std::size_t input_count);

  const Signature& signature_;
  Arena arena_;
  std::vector<std::pair<std::size_t, OpsmithValue>> attrs_;
  std::vector<Range> inputs_;
};

}  // namespace opsmith::ort
