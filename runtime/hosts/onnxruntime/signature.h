// How an op's tensors line up as the inputs and outputs of an ONNX node.
//
// Inputs come in the spec's order, but with the lists last. The outputs that callers see come
// first, and then the new value of each mutable input. A tensor that is absent keeps its place.
#pragma once

#include <vector>

#include "core/op.h"
#include "hosts/onnxruntime/api.h"

namespace opsmith::ort {

// An output of the op, or a mutable input.
struct Result {
  const OpsmithTensorInfo* info;
  std::size_t slot;
};

// One side of the schema that ONNX Runtime checks a node against.
struct Parameters {
  struct Item {
    ElementType type;
    OrtCustomOpInputOutputCharacteristic kind;
  };
  std::vector<Item> items;
  // Of the last item, if that is variadic.
  int least = 0;
  bool homogeneous = false;
};

struct Signature {
  explicit Signature(const Op& target);

  const Op& op;
  std::vector<std::size_t> singles;  // The input slots that are not lists.
  std::vector<std::size_t> lists;
  std::vector<Result> results;
  std::size_t sure_outputs = 0;  // How many the schema makes every node have.
  Parameters inputs;
  Parameters outputs;
};

}  // namespace opsmith::ort
