// The persistent variables of one executor.
#pragma once

#include <unordered_map>

#include "program/scope.h"
#include "program/var_info.h"

namespace opsmith {

// Shared variables are in the root scope. The others are in a child for the program that made them.
class Store {
 public:
  explicit Store(const DeviceContext& context) : context_(context) {}

  Scope& root() { return root_; }

  // Gives the variable its first value if it has none yet. It then holds a dense, writable Tensor
  // on the store's device that fits `info`, or this throws.
  const Variable& load(const VarInfo& info);

  // Keeps a copy of `value`, which is on the host.
  void set(const VarInfo& info, const OpsmithTensor& value);

 private:
  Variable& variable(const VarInfo& info);

  DeviceContext context_;
  Scope root_;
  std::unordered_map<std::uint64_t, Scope*> children_;
};

}  // namespace opsmith
