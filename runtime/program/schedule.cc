#include "program/schedule.h"

#include <algorithm>

namespace opsmith {

// Visits the ops from last to first, and raises the need for the inputs of each that is needed.
class Schedule::Pruner {
 public:
  Pruner(const Program& program, std::vector<Use>& uses, Arena& arena, std::vector<bool> lasting)
      : program_(program), uses_(uses), arena_(arena), lasting_(std::move(lasting)) {}

  std::vector<Node> prune(const Operators& ops) {
    std::vector<Node> nodes;
    const auto leaves = flatten(ops);
    for (std::size_t i = leaves.size(); i-- > 0;) {
      const LeafOp& leaf = *leaves[i];
      Node node{&leaf, operands(leaf.inputs(), leaf.op().inputs()),
                operands(leaf.outputs(), leaf.op().outputs())};
      const LoopOp* loop = as_loop(leaf);
      if (loop == nullptr ? keep(node) : keep_loop(node, *loop)) nodes.push_back(std::move(node));
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  // Once the nodes are settled. `kept` are the variables of this block that outlive its ops.
  void finish(std::vector<Node>& nodes, const std::vector<std::pair<int, Need>>& kept) {
    std::unordered_map<int, Need> later;  // For each variable that the block makes.
    for (const Node& node : nodes) {
      for (const Operand& output : node.outputs) later.emplace(output.variable, Need::kNothing);
    }
    for (const auto& [variable, need] : kept) {
      const auto found = later.find(variable);
      if (found != later.end()) found->second = std::max(found->second, need);
    }
    for (std::size_t i = nodes.size(); i-- > 0;) {
      Node& node = nodes[i];
      for (Operand& input : node.inputs) {
        if (node.runs && node.op->op().inputs()[input.slot].mutated) {
          uses_[input.variable].updated = true;
        }
        if (input.read && !node.op->infers()) uses_[input.variable].drawn = true;
        const auto found = later.find(input.variable);
        if (found == later.end()) continue;
        input.last_use = found->second == Need::kNothing;
        input.last_read = input.read && found->second != Need::kData;
        found->second = std::max(found->second, input.read ? Need::kData : Need::kShape);
      }
      if (node.loop) {
        finish_loop(*node.loop);
      } else {
        Call call(node.op->op(), arena_);
        call.set_attrs(node.op->attrs());
        node.attrs = call.args().attrs;
      }
    }
  }

 private:
  Need need_of(int variable) const { return uses_[variable].need; }

  void raise(int variable, Need need) {
    if (need <= need_of(variable)) return;
    uses_[variable].need = need;
    ++changes_;
  }

  std::vector<Operand> operands(const Slots& slots,
                                const std::vector<OpsmithTensorInfo>& infos) const {
    std::vector<Operand> found;
    for (int slot = 0; slot < std::ssize(infos); ++slot) {
      const Names& names = slots.find(infos[slot].name)->second;
      for (int item = 0; item < std::ssize(names); ++item) {
        if (!names[item].empty()) found.push_back({slot, item, program_.index(names[item])});
      }
    }
    return found;
  }

  // The bits of the outputs that the op computes if it runs.
  std::uint64_t computed(const Node& node) const {
    const Op& op = node.op->op();
    if (op.mutates()) return ~std::uint64_t{0};
    std::uint64_t bits = 0;
    for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
      if (!op.outputs()[slot].on_request) bits |= std::uint64_t{1} << slot;
    }
    for (const Operand& output : node.outputs) {
      if (need_of(output.variable) == Need::kData) bits |= std::uint64_t{1} << output.slot;
    }
    return bits;
  }

  bool keep(Node& node) {
    const Op& op = node.op->op();
    Need need = Need::kNothing;
    for (const Operand& output : node.outputs) need = std::max(need, need_of(output.variable));
    for (const std::string& name : node.op->updates()) {
      const int variable = program_.index(name);
      if (lasting_[variable] || need_of(variable) == Need::kData) need = Need::kData;
    }
    if (need == Need::kNothing) return false;
    node.runs = need == Need::kData || op.has_dynamic_dims();
    const std::uint64_t outputs = computed(node);
    for (Operand& input : node.inputs) {
      input.read = node.runs && op.reads(input.slot, outputs);
      raise(input.variable, input.read ? Need::kData : Need::kShape);
    }
    return true;
  }

  // Two variables of which the first is made from the second, which is then needed in full.
  Loop::Link link_result(const std::string& outer, const std::string& inner, bool needed) {
    const int variable = program_.index(outer);
    if (!needed && need_of(variable) == Need::kNothing) return {};
    raise(program_.index(inner), Need::kData);
    return {need_of(variable) == Need::kNothing ? kNone : variable, program_.index(inner)};
  }

  // What one step needs may have to come from the step before, so this repeats until nothing rises.
  void prune_body(Loop& loop, const LoopOp& op) {
    for (std::size_t seen = changes_ - 1; seen != changes_;) {
      seen = changes_;
      loop.finals.clear();
      for (std::size_t i = 0; i < op.finals().size(); ++i) {
        const bool used = need_of(program_.index(op.memory(i))) != Need::kNothing;
        loop.finals.push_back(link_result(op.finals()[i], op.next(i), used));
      }
      loop.body = prune(op.body().ops);
    }
  }

  bool keep_loop(Node& node, const LoopOp& op) {
    Loop& loop = *(node.loop = std::make_unique<Loop>());
    for (std::size_t i = 0; i < op.stacked().size(); ++i) {
      loop.stacked.push_back(link_result(op.stacked()[i], op.step_output(i), /*needed=*/false));
    }
    const auto needed = [&](const Operand& output) {
      return need_of(output.variable) != Need::kNothing;
    };
    // It may still be needed for its updates. That is found out only once, however deep it lies.
    if (std::ranges::none_of(node.outputs, needed) && !updating_.contains(&op)) {
      prune_body(loop, op);
      if (loop.body.empty()) return false;
      updating_.insert(&op);
    }
    node.runs = true;
    if (op.kind() == LoopOp::Kind::kWhile) {
      loop.condition = {program_.index(op.input("condition")),
                        program_.index(op.body().results.back())};
      raise(loop.condition.outer, Need::kData);
      raise(loop.condition.inner, Need::kData);
    }
    prune_body(loop, op);
    link_inputs(loop, op);
    link_tape(loop, op);
    list_inputs(node);
    return true;
  }

  void link_inputs(Loop& loop, const LoopOp& op) {
    for (std::size_t i = 0; i < op.sequences().size(); ++i) {
      const Loop::Link link{program_.index(op.sequences()[i]),
                            program_.index(op.body().arguments[i])};
      raise(link.outer, std::max(need_of(link.inner), Need::kShape));
      loop.sequences.push_back(link);
    }
    loop.initial.resize(op.initial().size());
    for (std::size_t i = 0; i < op.initial().size(); ++i) {
      if (loop.finals[i].inner == kNone) continue;
      loop.initial[i] = {program_.index(op.initial()[i]), program_.index(op.memory(i))};
      raise(loop.initial[i].outer, Need::kData);
    }
  }

  // The gradient is visited first, and leaves word of what it needs.
  void link_tape(Loop& loop, const LoopOp& op) {
    const int tape = program_.index(op.tape());
    std::map<int, Need>& saved = saved_[tape];
    if (op.kind() == LoopOp::Kind::kGradient) {
      raise(tape, Need::kData);
      for (const auto& [variable, need] : needs_of_body(loop)) {
        if (program_.variables()[variable].body != program_.variables()[tape].records) continue;
        saved[variable] = std::max(saved[variable], need);
      }
    } else {
      loop.saved.assign(saved.begin(), saved.end());
    }
    if (need_of(tape) != Need::kNothing) loop.tape = tape;
  }

  // What the ops and results of a body need of each variable that they use.
  static std::map<int, Need> needs_of_body(const Loop& loop) {
    std::map<int, Need> needs;
    for (const Node& node : loop.body) {
      for (const Operand& input : node.inputs) {
        Need& need = needs[input.variable];
        need = std::max(need, input.read ? Need::kData : Need::kShape);
      }
    }
    for (const int result : results_of(loop)) needs[result] = Need::kData;
    return needs;
  }

  static std::vector<int> results_of(const Loop& loop) {
    std::vector<int> results{loop.condition.inner};
    for (const Loop::Link& link : loop.finals) results.push_back(link.inner);
    for (const Loop::Link& link : loop.stacked) results.push_back(link.inner);
    std::erase(results, kNone);
    return results;
  }

  // Leaves only the inputs that the pruned loop uses.
  void list_inputs(Node& node) const {
    const Loop& loop = *node.loop;
    std::map<int, Need> needs = needs_of_body(loop);
    for (const Loop::Link& link : loop.sequences) {
      needs[link.outer] = std::max({needs[link.outer], need_of(link.inner), Need::kShape});
    }
    for (const Loop::Link& link : loop.initial) needs[link.outer] = Need::kData;
    needs[loop.condition.outer] = needs[loop.tape] = Need::kData;
    std::erase_if(node.inputs,
                  [&](const Operand& input) { return !needs.contains(input.variable); });
    for (Operand& input : node.inputs) input.read = needs[input.variable] == Need::kData;
  }

  void finish_loop(Loop& loop) {
    std::vector<std::pair<int, Need>> kept = loop.saved;
    for (const int result : results_of(loop)) kept.emplace_back(result, Need::kData);
    for (const auto& [variable, need] : kept) {
      if (need == Need::kData) uses_[variable].passed = true;
    }
    for (const auto* links : {&loop.sequences, &loop.initial}) {
      for (const Loop::Link& link : *links) {
        if (link.outer != kNone) uses_[link.outer].passed = true;
      }
    }
    finish(loop.body, kept);
  }

  const Program& program_;
  std::vector<Use>& uses_;
  Arena& arena_;
  std::vector<bool>
      lasting_;  // By variable: whether an update of it counts, though nothing reads it.
  std::size_t changes_ = 0;
  std::set<const LoopOp*> updating_;
  std::unordered_map<int, std::map<int, Need>> saved_;  // By tape.
};

Schedule::Schedule(const Program& program, std::vector<int> fed_variables,
                   std::vector<int> fetched_variables)
    : program_id(program.id()),
      program_version(program.version()),
      fed(std::move(fed_variables)),
      fetches(std::move(fetched_variables)),
      ops_(program.ops()) {
  program.check_no_open_loop("run");
  const std::deque<VarInfo>& variables = program.variables();
  std::vector<Use> fetched(variables.size());
  std::vector<std::pair<int, Need>> kept;
  const auto keep = [&](int variable) {
    program.check_visible(variables[variable]);
    fetched[variable].need = Need::kData;
    kept.emplace_back(variable, Need::kData);
    return variable;
  };
  for (const int fetch : fetches) {
    std::vector<int>& lod = lods.emplace_back();
    for (const std::string& name : variables[keep(fetch)].lod)
      lod.push_back(keep(program.index(name)));
  }
  std::vector<bool> lasting;
  lasting.reserve(variables.size());
  for (const VarInfo& info : variables) lasting.push_back(info.persistent());
  for (const int variable : fed) {
    const VarInfo& info = variables[variable];
    enforce(info.kind == VarKind::kData, "'", info.name, "' is a ", kind_name(info.kind),
            " variable, but only data can be fed",
            info.persistent() ? "; use the executor's `set`" : "");
    enforce(!lasting[variable], "'", info.name, "' is fed twice");
    lasting[variable] = true;
  }
  uses = fetched;
  Pruner pruner(program, uses, arena_, lasting);
  nodes = pruner.prune(ops_);
  pruner.finish(nodes, kept);

  for (int variable = 0; variable < std::ssize(variables); ++variable) {
    const VarInfo& info = variables[variable];
    if (uses[variable].need == Need::kNothing || info.kind == VarKind::kTemporary) continue;
    if (info.kind != VarKind::kData) {
      given.push_back({variable, info});
    } else if (!lasting[variable]) {
      Pruner(program, fetched, arena_, std::vector<bool>(variables.size())).prune(ops_);
      // Offsets are fed with their tensor.
      const auto has_them = [&](const VarInfo& other) {
        return other.kind == VarKind::kData && std::ranges::count(other.lod, info.name) != 0;
      };
      const auto rows = std::ranges::find_if(variables, has_them);
      const VarInfo& missing = rows == variables.end() ? info : *rows;
      fail("the feed for '", missing.name, "', a ", missing.type_text(), ", is missing",
           fetched[variable].need != Need::kNothing
               ? ""
               : "; the fetches do not need it, but the program's updates do. To run without "
                 "training, use program.clone(for_inference=True)");
    }
  }
}

}  // namespace opsmith
