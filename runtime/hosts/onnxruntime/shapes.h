// Tells ONNX Runtime the types and shapes of a node's outputs, as it loads a model.
#pragma once

#include "hosts/onnxruntime/signature.h"

namespace opsmith::ort {

void infer_shapes(const Api& api, const Signature& signature, OrtShapeInferContext* context);

}  // namespace opsmith::ort
