// Program::clone.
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
        kept.push_back(op);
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

}  // namespace

Program Program::clone(bool for_inference) const {
  if (!for_inference) return {seed_, variables_, ops()};
  InferenceFilter filter(*this);
  const Operators kept = filter.filter(ops());
  std::deque<VarInfo> variables = variables_;
  std::erase_if(variables, [&](const VarInfo& info) { return filter.orphaned(info); });
  return {seed_, variables, kept};
}

}  // namespace opsmith
