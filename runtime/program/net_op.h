// An operator made of operators.
#pragma once

#include "program/operator.h"

namespace opsmith {

// Runs its operators in order. It has one slot each way, named "all": its inputs are the variables
// that it reads before it writes them, and its outputs are all that it writes or updates.
class NetOp final : public OperatorBase {
 public:
  static constexpr const char* kType = "net";
  static constexpr const char* kSlot = "all";
  // Code that walks nets and loops recurses on their nesting, and on nothing else.
  static constexpr int kMaxDepth = 100;

  explicit NetOp(const Operators& ops);

  const Operators& ops() const { return ops_; }

  int depth() const override { return depth_; }
  void run(Scope& scope, const DeviceContext& context) const override;
  std::unique_ptr<OperatorBase> clone() const override;

 private:
  std::string describe(const Label& label) const override;

  Operators ops_;
  int depth_ = 1;
};

std::shared_ptr<const NetOp> create_net(const Operators& ops);

// Null if it is not a net.
inline const NetOp* as_net(const OperatorBase& op) { return dynamic_cast<const NetOp*>(&op); }

// A CheckError if the operator is of another kind.
const LeafOp& as_leaf(const OperatorBase& op);

// The operators in the order that they run, with each net replaced by its own. A loop stays whole.
std::vector<const LeafOp*> flatten(std::span<const OperatorPtr> ops);

// Puts two spaces before each line, and ends the last.
std::string indented(std::string_view text);

}  // namespace opsmith
