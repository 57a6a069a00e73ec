// Helpers for the tests of operators and programs.
#pragma once

#include "../refused.h"
#include "core/tensor.h"
#include "program/net_op.h"

namespace opsmith {

using Floats = std::vector<float>;

inline Tensor vector_of(const Floats& values) {
  return Tensor::from<float>({std::ssize(values)}, values);
}

inline Floats floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

inline Floats floats(const Scope& scope, std::string_view name) {
  return floats(scope.at(name).get<Tensor>());
}

inline OperatorPtr binary(const char* type, const char* x, const char* y, const char* out) {
  return create_op(type, {{"x", {x}}, {"y", {y}}}, {{"out", {out}}});
}

}  // namespace opsmith
