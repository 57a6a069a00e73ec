// The part of a program that one kind of run needs, whatever the shapes of its feeds.
#pragma once

#include "program/program.h"

namespace opsmith {

enum class Need : char { kNothing, kShape, kData };

// It has indices in place of names, and does not refer to its program, which may change or be
// destroyed. The plans for all shapes share it.
struct Schedule {
  static constexpr int kNone = -1;

  // One tensor of an op's input or output.
  struct Operand {
    int slot;
    int item;
    int variable;  // Its index in the program.
    // The rest are of an input. The last two hold only in the block that makes the variable.
    bool read = false;  // Whether the op reads its data.
    bool last_read = false;
    bool last_use = false;  // Not even its shape is needed afterwards.
  };

  struct Use {
    Need need = Need::kNothing;
    bool updated = false;  // By an op that runs.
    bool drawn = false;    // Read other than by an op that `infers`. A random state then advances.
    bool passed = false;   // Into or out of a step of a loop, which shares its memory.
  };

  struct Node;

  // What is not needed is kNone.
  struct Loop {
    // A variable of the body, and the one outside that it is a step or the first value of.
    struct Link {
      int outer = kNone;
      int inner = kNone;
    };

    std::vector<Link> sequences;
    std::vector<Link> initial;
    std::vector<Link> finals;
    std::vector<Link> stacked;
    Link condition;
    int tape = kNone;
    // What the gradient needs of each step. A shape is saved only if the plan does not know it.
    std::vector<std::pair<int, Need>> saved;
    std::vector<Node> body;
  };

  struct Node {
    const LeafOp* op;
    std::vector<Operand> inputs{};
    std::vector<Operand> outputs{};       // Those that have names.
    bool runs = false;                    // If not, only the shapes of its outputs are needed.
    const OpsmithValue* attrs = nullptr;  // As kernels take them.
    std::unique_ptr<Loop> loop{};

    // A call that has passed `Call::infer`. `type_of` takes an operand of `inputs`.
    template <typename TypeOf>
    Call infer(const TypeOf& type_of, Arena& arena) const;

    // After that: declines the outputs that it can, and calls visit(tensor, variable) for each of
    // the others. The variable is kNone if nothing reads it.
    template <typename Visit>
    void each_computed(Call& call, const std::vector<Use>& uses, const Visit& visit) const;
  };

  // A constant, or a persistent variable.
  struct Given {
    int variable;
    VarInfo info;
    mutable Value uploaded{};  // Of a constant: the first run on CUDA puts it there for all.
  };

  // The ops that the fetches need, and those that update a persistent or fed variable.
  Schedule(const Program& program, std::vector<int> fed, std::vector<int> fetches);

  std::uint64_t program_id;
  std::uint64_t program_version;
  std::vector<int> fed;
  std::vector<int> fetches;
  std::vector<std::vector<int>> lods;  // By fetch: the variables of its LoD.
  std::vector<Node> nodes;
  std::vector<Use> uses;  // By variable.
  std::vector<Given> given;
  mutable Value counter_step;  // Likewise, for `advance_counter`.

 private:
  class Pruner;

  Operators ops_;
  Arena arena_;
};

template <typename TypeOf>
Call Schedule::Node::infer(const TypeOf& type_of, Arena& arena) const {
  Call call(op->op(), arena);
  // From the end, where the item tells how many the slot has.
  for (std::size_t i = inputs.size(); i-- > 0;) {
    const Operand& input = inputs[i];
    if (call.input(input.slot).empty()) call.add_input(input.slot, input.item + 1);
    call.input(input.slot)[input.item] = type_of(input);
  }
  std::copy_n(attrs, call.op().attrs().size(), call.args().attrs);
  call.infer();
  for (const Operand& output : outputs) {
    if (output.item < std::ssize(call.output(output.slot))) continue;
    const OpsmithTensorInfo& info = call.op().outputs()[output.slot];
    call.op().refuse(info.where, "with these shapes there is no ",
                     argument_name(info, output.item));
  }
  return call;
}

template <typename Visit>
void Schedule::Node::each_computed(Call& call, const std::vector<Use>& uses,
                                   const Visit& visit) const {
  auto named = outputs.begin();
  for (int slot = 0; slot < std::ssize(call.op().outputs()); ++slot) {
    const bool on_request = call.op().outputs()[slot].on_request;
    bool any = false;
    for (int item = 0; item < std::ssize(call.output(slot)); ++item) {
      const bool has_name = named != outputs.end() && named->slot == slot && named->item == item;
      const int variable = has_name ? named++->variable : kNone;
      const bool needed = has_name && uses[variable].need == Need::kData;
      if (!needed && on_request) continue;
      any = true;
      visit(call.output(slot)[item], needed ? variable : kNone);
    }
    if (!any && on_request) call.decline(slot);
  }
}

}  // namespace opsmith
