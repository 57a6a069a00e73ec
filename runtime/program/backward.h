// Backward: the operators that compute the gradients of a net or a program.
#pragma once

#include <set>

#include "core/registry.h"
#include "program/net_op.h"

namespace opsmith {

class Program;

using NameSet = std::set<std::string, std::less<>>;
using NameMap = std::map<std::string, std::string, std::less<>>;

// "name@GRAD". Where that is taken, Backward goes on to "name@GRAD@2" and so on.
inline std::string gradient_name(std::string_view name) { return cat(name, "@GRAD"); }

struct BackwardRequest {
  NameMap output_gradients;  // For each output, the variable in which the caller puts its gradient.
  Names inputs;              // The variables whose gradients are wanted.
  std::function<bool(const std::string&)> stops;  // Whether a variable passes no gradient.
  std::function<bool(const std::string&)> taken;  // Whether a name is in use outside the ops.
};

struct Backward {
  // To be run after the forward ops. It has a nested net for each of theirs that it needs.
  std::shared_ptr<const NetOp> net;
  // For each input that the outputs depend on, the variable that holds its gradient.
  NameMap gradients;
};

// A derivative that does not exist is a CheckError, as is one that needs an overwritten value.
Backward differentiate(const Operators& ops, const BackwardRequest& request);

// The gradients of all inputs of a net or operator that are not in `no_grad`. The caller puts the
// gradient of each of `outputs` in the scope, under its `gradient_name`.
Backward backward(const OperatorPtr& forward, const Names& outputs, const NameSet& no_grad = {});

// Appends the gradients of `loss` to a program, and returns their names: an empty one for an input
// that the loss does not depend on. Without `loss_gradient`, the loss must have one element.
Names gradients(Program& program, const std::string& loss, const Names& inputs,
                const NameSet& no_grad = {}, const std::string& loss_gradient = {});

}  // namespace opsmith

// Takes the ops that Backward itself adds out of the static archive. Write it at global scope.
#define OPSMITH_USE_BACKWARD_OPS() \
  OPSMITH_USE_OP(fill_constant);   \
  OPSMITH_USE_OP(fill_zeros_like); \
  OPSMITH_USE_OP(loop_grad);       \
  OPSMITH_USE_OP(sums)
