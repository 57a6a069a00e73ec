// Program::clone and Program::pruned.
#include <algorithm>
#include <unordered_set>

#include "program/program.h"

namespace opsmith {
namespace {

// Takes out the ops that only training needs.
class InferenceFilter {
 public:
  explicit InferenceFilter(const Program& program) : program_(program) {}

  Operators filter(const Operators& ops) {
    Operators kept;
    for (const OperatorPtr& op : ops) {
      if (const NetOp* net = as_net(*op)) {
        const Operators inner = filter(net->ops());
        if (!inner.empty()) kept.push_back(create_net(inner));
      } else if (keep(as_leaf(*op))) {
        kept.push_back(without_training(op));
      }
    }
    return kept;
  }

  // After `filter`: whether the variable served only the ops that were taken out.
  bool orphaned(const VarInfo& info) const {
    return info.kind != VarKind::kData && info.kind != VarKind::kParameter &&
           info.kind != VarKind::kTemporary && !used_.contains(info.name);
  }

 private:
  OperatorPtr without_training(const OperatorPtr& op) const {
    const auto found = op->attrs().find("training");
    if (found == op->attrs().end() || found->second != Attribute(true)) return op;
    AttributeMap attrs = op->attrs();
    attrs["training"] = false;
    const Op& schema = as_leaf(*op).op();
    Arena arena;
    const auto lookup = [&](const std::string& name) { return program_.variable(name).view(); };
    const Call call = infer_call(schema, op->inputs(), attrs, lookup, arena);
    Slots outputs = op->outputs();
    // Some outputs may exist only in training, or only outside it.
    for (std::size_t slot = 0; slot < schema.outputs().size(); ++slot) {
      outputs[schema.outputs()[slot].name].resize(call.output(slot).size());
    }
    return std::make_shared<OperatorWithKernel>(schema, op->inputs(), std::move(outputs), attrs);
  }

  bool keep(const OperatorWithKernel& op) {
    bool training = false;
    for (const OpsmithTensorInfo& info : op.op().inputs()) {
      for (const std::string& name : op.inputs(info.name)) {
        const bool update =
            info.mutated && op.outputs().empty() && program_.variable(name).persistent();
        training = training || update || dropped_.contains(name);
      }
    }
    for (const auto& [slot, names] : op.outputs()) {
      for (const std::string& name : names) {
        training = training || (!name.empty() && program_.variable(name).is_gradient);
      }
    }
    for (const auto& [slot, names] : training ? op.outputs() : op.inputs()) {
      (training ? dropped_ : used_).insert(names.begin(), names.end());
    }
    return !training;
  }

  const Program& program_;
  std::unordered_set<std::string_view> dropped_;
  std::unordered_set<std::string_view> used_;
};

// The ops that write or update a variable in `needed`, to which their inputs are added.
Operators needed_ops(const Operators& ops, std::unordered_set<std::string>& needed) {
  Operators kept;
  for (std::size_t i = ops.size(); i-- > 0;) {
    if (const NetOp* net = as_net(*ops[i])) {
      const Operators inner = needed_ops(net->ops(), needed);
      if (!inner.empty()) kept.push_back(create_net(inner));
      continue;
    }
    const NetOp alone({ops[i]});
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(alone.outputs(NetOp::kSlot), is_needed)) continue;
    needed.insert(alone.inputs(NetOp::kSlot).begin(), alone.inputs(NetOp::kSlot).end());
    kept.push_back(ops[i]);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

Program Program::pruned(const Names& fetch) const {
  std::unordered_set<std::string> needed;
  for (const std::string& name : fetch) needed.insert(variable(name).name);
  const Operators kept = needed_ops(ops(), needed);
  std::deque<VarInfo> variables = variables_;
  std::erase_if(variables, [&](const VarInfo& info) {
    return info.kind != VarKind::kTemporary && !needed.contains(info.name);
  });
  return {seed_, variables, kept};
}

Program Program::clone(bool for_inference) const {
  if (!for_inference) return {seed_, variables_, ops()};
  InferenceFilter filter(*this);
  const Operators kept = filter.filter(ops());
  std::deque<VarInfo> variables = variables_;
  std::erase_if(variables, [&](const VarInfo& info) { return filter.orphaned(info); });
  return {seed_, variables, kept};
}

}  // namespace opsmith
