#include "program/net_op.h"

#include <algorithm>
#include <unordered_set>

namespace opsmith {
namespace {

using Seen = std::unordered_set<std::string>;

void add_new(const Names& names, Seen& seen, Names& found) {
  for (const std::string& name : names) {
    if (!name.empty() && seen.insert(name).second) found.push_back(name);
  }
}

Slots derive_inputs(const Operators& ops) {
  Seen seen;
  Names found;
  for (const OperatorPtr& op : ops) {
    for (const auto& [slot, names] : op->inputs()) add_new(names, seen, found);
    for (const auto& [slot, names] : op->outputs()) seen.insert(names.begin(), names.end());
  }
  return {{NetOp::kSlot, std::move(found)}};
}

Slots derive_outputs(const Operators& ops) {
  Seen seen;
  Names found;
  for (const OperatorPtr& op : ops) {
    for (const auto& [slot, names] : op->outputs()) add_new(names, seen, found);
    const auto* leaf = dynamic_cast<const LeafOp*>(op.get());
    if (leaf != nullptr) add_new(leaf->updates(), seen, found);
  }
  return {{NetOp::kSlot, std::move(found)}};
}

void add_leaves(std::span<const OperatorPtr> ops, std::vector<const LeafOp*>& leaves) {
  for (const OperatorPtr& op : ops) {
    if (const NetOp* net = as_net(*op)) {
      add_leaves(net->ops(), leaves);
    } else {
      leaves.push_back(&as_leaf(*op));
    }
  }
}

}  // namespace

NetOp::NetOp(const Operators& ops)
    : OperatorBase(kType, derive_inputs(ops), derive_outputs(ops), {}), ops_(ops) {
  for (const OperatorPtr& op : ops_) depth_ = std::max(depth_, op->depth() + 1);
  enforce(depth_ <= kMaxDepth, "nets and loops nest at most ", kMaxDepth, " deep");
}

void NetOp::run(Scope& scope, const DeviceContext& context) const {
  for (const OperatorPtr& op : ops_) op->run(scope, context);
}

std::unique_ptr<OperatorBase> NetOp::clone() const { return std::make_unique<NetOp>(*this); }

std::string NetOp::describe(const Label& label) const {
  std::string text = "net {\n";
  for (const OperatorPtr& op : ops_) text += indented(op->debug_string(label));
  return text + "}";
}

std::shared_ptr<const NetOp> create_net(const Operators& ops) {
  return std::make_shared<NetOp>(ops);
}

const LeafOp& as_leaf(const OperatorBase& op) {
  const auto* leaf = dynamic_cast<const LeafOp*>(&op);
  enforce(leaf != nullptr, "the operator ", op.type(), " is not an op of a library");
  return *leaf;
}

std::vector<const LeafOp*> flatten(std::span<const OperatorPtr> ops) {
  std::vector<const LeafOp*> leaves;
  add_leaves(ops, leaves);
  return leaves;
}

std::string indented(std::string_view text) {
  std::string result = "  ";
  for (const char letter : text) {
    result += letter;
    if (letter == '\n') result += "  ";
  }
  return result + "\n";
}

}  // namespace opsmith
