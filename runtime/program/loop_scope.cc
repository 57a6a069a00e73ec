// LoopOp::run: a loop in a net, where each step has a child scope. Executors do not come here.
#include "program/loop_op.h"
#include "program/program.h"

namespace opsmith {
namespace {

// The variables of the body at the end of each step.
using Tape = std::shared_ptr<std::vector<std::vector<Variable>>>;

class ChildScope {
 public:
  explicit ChildScope(Scope& parent) : parent_(parent), child_(parent.new_scope()) {}
  ChildScope(const ChildScope&) = delete;
  ~ChildScope() { parent_.drop(child_); }  // NOLINT(bugprone-exception-escape): it is the parent.

  Scope& get() const { return child_; }

 private:
  Scope& parent_;
  Scope& child_;
};

// A copy, since a net may update any variable in place.
Value read(const Scope& scope, const std::string& name, const DeviceContext& context) {
  return Value::of(
      Tensor::copy_of(tensor_in(scope, name, context).view(), context, context.place()));
}

// With no step to go by, the types of the step outputs have to be inferred.
std::vector<Value> infer_step_outputs(const LoopOp& loop, const Scope& scope,
                                      const DeviceContext& context) {
  Program program;
  for (const auto& [slot, names] : loop.inputs()) {
    for (const std::string& name : names) {
      const Tensor& tensor = tensor_in(scope, name, context);
      if (program.find(name)) continue;
      program.add_data(name, tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()});
    }
  }
  program.append(loop.clone());
  std::vector<Value> types;
  for (const std::string& name : loop.stacked()) {
    types.push_back(Value::describe(step_type(program.variable(name).view())));
  }
  return types;
}

}  // namespace

void LoopOp::run(Scope& scope, const DeviceContext& context) const {
  const bool forward = kind_ != Kind::kGradient;
  const Tape frames =
      forward ? std::make_shared<Tape::element_type>() : scope.at(tape()).get<Tape>();
  LoopRun loop;
  for (const std::string& name : sequences()) loop.sequences.push_back(read(scope, name, context));
  for (const std::string& name : initial()) loop.memories.push_back(read(scope, name, context));
  if (kind_ == Kind::kWhile) loop.condition = read(scope, input("condition"), context);
  if (!forward) loop.steps = std::ssize(*frames);
  loop.stacked.resize(stacked().size());

  const Names recorded = forward ? locals() : Names();
  const auto step = [&](Index iteration, std::vector<Value>& arguments,
                        std::vector<Value>& results) {
    const ChildScope child(scope);
    Scope& local = child.get();
    if (!forward) {
      for (const Variable& saved : frames->rbegin()[iteration]) local.var(saved.name()) = saved;
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      local.var(body_.arguments[i]).set(arguments[i].tensor(context));
    }
    for (const OperatorPtr& op : body_.ops) op->run(local, context);
    for (const std::string& name : body_.results) results.push_back(read(local, name, context));
    if (!forward) return;
    std::vector<Variable>& frame = frames->emplace_back();
    for (const std::string& name : recorded) frame.push_back(local.at(name));
  };
  loop.run(*this, step, context);
  if (forward && loop.steps == 0 && !stacked().empty()) {
    Arena arena;
    const std::vector<Value> types = infer_step_outputs(*this, scope, context);
    for (std::size_t i = 0; i < types.size(); ++i) {
      loop.stacked[i] = Value::allocate(stacked_type(0, types[i].view, arena), context);
    }
  }
  for (std::size_t i = 0; i < finals().size(); ++i) {
    scope.var(finals()[i]).set(loop.memories[i].tensor(context));
  }
  for (std::size_t i = 0; i < stacked().size(); ++i) {
    scope.var(stacked()[i]).set(loop.stacked[i].tensor(context));
  }
  if (forward) scope.var(tape()).set(frames);
}

}  // namespace opsmith
