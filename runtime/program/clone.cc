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
      } else if (const LoopOp* loop = as_loop(*op)) {
        if (OperatorPtr lighter = filter_loop(*loop)) kept.push_back(std::move(lighter));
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

  // Null if the loop goes too.
  OperatorPtr filter_loop(const LoopOp& loop) {
    const auto dropped = [&](const std::string& name) { return dropped_.contains(name); };
    if (loop.kind() != LoopOp::Kind::kGradient) {
      OperatorPtr lighter = loop.with_ops(filter(loop.body().ops));
      return keep(as_leaf(*lighter), std::ranges::any_of(loop.body().results, dropped)) ? lighter
                                                                                        : nullptr;
    }
    keep(loop, /*training=*/true);
    return nullptr;
  }

  bool keep(const LeafOp& op, bool training = false) {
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
  std::unordered_set<std::string> dropped_;
  std::unordered_set<std::string> used_;
};

void need(const VarInfo& info, std::unordered_set<std::string>& needed) {
  needed.insert(info.name);
  needed.insert(info.lod.begin(), info.lod.end());
}

// The ops that write or update a variable in `needed`, to which their inputs are added.
Operators needed_ops(const Program& program, const Operators& ops,
                     std::unordered_set<std::string>& needed) {
  Operators kept;
  for (std::size_t i = ops.size(); i-- > 0;) {
    if (const NetOp* net = as_net(*ops[i])) {
      const Operators inner = needed_ops(program, net->ops(), needed);
      if (!inner.empty()) kept.push_back(create_net(inner));
      continue;
    }
    const NetOp alone({ops[i]});
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(alone.outputs(NetOp::kSlot), is_needed)) continue;
    for (const std::string& name : alone.inputs(NetOp::kSlot)) need(program.variable(name), needed);
    kept.push_back(ops[i]);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

Program Program::pruned(const Names& fetch) const {
  check_no_open_loop("cloned");
  std::unordered_set<std::string> needed;
  for (const std::string& name : fetch) need(variable(name), needed);
  const Operators kept = needed_ops(*this, ops(), needed);
  std::deque<VarInfo> variables = variables_;
  std::erase_if(variables, [&](const VarInfo& info) {
    return info.kind != VarKind::kTemporary && !needed.contains(info.name);
  });
  return {seed_, variables, kept};
}

Program Program::clone(bool for_inference) const {
  check_no_open_loop("cloned");
  if (!for_inference) return {seed_, variables_, ops()};
  InferenceFilter filter(*this);
  const Operators kept = filter.filter(ops());
  std::deque<VarInfo> variables = variables_;
  std::erase_if(variables, [&](const VarInfo& info) { return filter.orphaned(info); });
  return {seed_, variables, kept};
}

}  // namespace opsmith
