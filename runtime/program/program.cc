#include "program/program.h"

#include <algorithm>
#include <random>

namespace opsmith {
namespace {

std::uint64_t new_id() {
  std::random_device source;
  return std::uint64_t{source()} << 32U | source();
}

VarInfo holding(std::string name, VarKind kind, const Tensor& value) {
  return {std::move(name),
          kind,
          value.dtype(),
          {value.shape().begin(), value.shape().end()},
          std::make_shared<Initializer>(Initializer{value})};
}

}  // namespace

Program::Program(std::uint64_t seed) : id_(new_id()), seed_(seed) {}

Program::Program(std::uint64_t seed, const std::deque<VarInfo>& variables, const Operators& ops)
    : Program(seed) {
  for (const VarInfo& info : variables) {
    if (info.kind == VarKind::kTemporary) continue;
    VarInfo plain = info;
    plain.lod.clear();
    declare(std::move(plain));
  }
  for (const OperatorPtr& op : ops) append(op);
  for (const VarInfo& info : variables) {
    const auto found = find(info.name);
    if (!found) continue;
    VarInfo& own = variables_[*found];
    own.stop_gradient = info.stop_gradient;
    own.is_gradient = info.is_gradient;
    own.origin = info.origin;
    restore_lod(own, info.lod);
  }
}

std::optional<int> Program::find(std::string_view name) const {
  const auto found = indices_.find(name);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

int Program::index(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  Names names;
  for (const VarInfo& info : variables_) names.push_back(info.name);
  fail("the program has no variable named '", name, "'", suggest(name, names));
}

Operators Program::ops() const {
  Operators all;
  for (const Operators& block : blocks_) all.insert(all.end(), block.begin(), block.end());
  return all;
}

void Program::check_visible(const VarInfo& info) const {
  enforce(info.records == 0, "'", info.name, "' is a tape, which only its loop's gradient can use");
  enforce(info.body == 0 || std::ranges::count(bodies_, info.body) != 0, "'", info.name,
          "' exists only inside its loop; use a step output, or the final value of a memory");
}

std::string Program::unique_name(std::string_view prefix) const {
  for (std::size_t number = variables_.size();; ++number) {
    std::string name = cat(prefix, "_", number);
    if (!find(name)) return name;
  }
}

const VarInfo& Program::declare(VarInfo info) {
  info.check();
  enforce(!find(info.name), "the program already has a variable named '", info.name, "'");
  info.origin = id_;
  const VarInfo& added = variables_.emplace_back(std::move(info));
  indices_.emplace(added.name, variables_.size() - 1);
  ++version_;
  return added;
}

const VarInfo& Program::declare_temporary(std::string name, const OpsmithTensor& type, int body) {
  return declare({.name = std::move(name),
                  .dtype = dtype_of(type),
                  .shape = {type.shape, type.shape + type.rank},
                  .body = body});
}

// SplitMix64, so that programs with nearby seeds share no random numbers.
Index Program::next_seed() {
  std::uint64_t bits = seed_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
  return static_cast<Index>((bits ^ bits >> 31U) >> 1U);
}

const VarInfo& Program::add_constant(const OpsmithTensor& value) {
  return declare(holding(unique_name("constant"), VarKind::kConstant, Tensor::copy_of(value)));
}

const VarInfo& Program::add_random_state(std::optional<Index> seed) {
  const Tensor state = random_state(seed ? *seed : next_seed());
  return declare(holding(unique_name("seed"), VarKind::kRandom, state));
}

const VarInfo& Program::add_persistent(VarInfo info, Initializer initializer) {
  enforce(info.persistent(), "'", info.name, "' must be a parameter or a state");
  if (const auto found = find(info.name)) {
    const VarInfo& known = variables_[*found];
    if (info.shared && known.shared && known.kind == info.kind) {
      known.check_fits(info.view(), "the second declaration");
      return known;
    }
    if (!info.shared) info.name = unique_name(info.name);
  }
  atomically([&] {
    if (initializer.value.defined()) initializer.value = initializer.value.clone();
    if (initializer.op != nullptr && !initializer.op->inputs().empty()) {
      initializer.seed = next_seed();
    }
    if (initializer.op != nullptr) {
      initializer.attrs = check_attrs(*initializer.op, initializer.attrs);
    }
    info.initializer = std::make_shared<Initializer>(std::move(initializer));
    declare(std::move(info));
  });
  return variables_.back();
}

void Program::set_stop_gradient(std::string_view name, bool stop) {
  variables_[index(name)].stop_gradient = stop;
}

void Program::mark_gradient(std::string_view name, std::string_view of) {
  VarInfo& info = variables_[index(name)];
  info.is_gradient = true;
  if (!of.empty()) info.lod = variable(of).lod;
}

Lookup Program::lookup() const {
  return [this](const std::string& name) {
    const VarInfo& info = variable(name);
    check_visible(info);
    return info.view();
  };
}

void Program::declare_outputs(const LeafOp& op) {
  if (const LoopOp* loop = as_loop(op)) {
    declare_loop(*loop);
  } else {
    declare_results(dynamic_cast<const OperatorWithKernel&>(op));
  }
}

void Program::declare_results(const OperatorWithKernel& op) {
  Arena arena;
  Call call = op.infer(lookup(), arena);
  call.forget_dynamic_dims();
  for (const OpsmithTensorInfo& info : op.op().inputs()) {
    if (!info.mutated) continue;
    for (const std::string& name : op.inputs(info.name)) {
      if (variable(name).kind != VarKind::kConstant) continue;
      op.op().refuse(info.where, info.name, " is updated in place, so it cannot be a constant");
    }
  }
  for (std::size_t slot = 0; slot < op.op().outputs().size(); ++slot) {
    const Names& names = op.outputs_at(slot);
    for (std::size_t item = 0; item < names.size(); ++item) {
      if (names[item].empty()) continue;
      declare_temporary(names[item], call.output(slot)[item], current_body());
    }
  }
  pass_lod(op);
}

void Program::append(const OperatorPtr& op) {
  atomically([&] {
    for (const LeafOp* leaf : flatten({&op, 1})) declare_outputs(*leaf);
    blocks_.back().push_back(op);
    ++version_;
  });
}

const OperatorBase& Program::append(const Op& op, Slots inputs, const AttributeMap& attrs) {
  atomically([&] {
    for (const OpsmithTensorInfo& info : op.inputs()) {
      if (!info.random) continue;
      Names& names = inputs[info.name];
      if (names.empty()) names = {add_random_state().name};
      if (variable(names[0]).kind == VarKind::kRandom) names[0] = seed_for_step(names[0]);
    }
    fill_offsets(op, inputs);
    Arena arena;
    const Call call = infer_call(op, inputs, attrs, lookup(), arena);
    const std::string stem = unique_name(op.name());
    Slots outputs;
    for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
      const OpsmithTensorInfo& info = op.outputs()[slot];
      for (std::size_t item = 0; item < call.output(slot).size(); ++item) {
        const bool alone = op.outputs().size() == 1 && !info.duplicable;
        const std::string name = alone ? stem : cat(stem, ".", argument_name(info, item));
        outputs[info.name].push_back(find(name) ? unique_name(name) : name);
      }
    }
    append(std::make_shared<OperatorWithKernel>(op, std::move(inputs), std::move(outputs), attrs));
  });
  return *blocks_.back().back();
}

void Program::open_block() {
  // Backward wraps the gradients of all blocks in one more net.
  enforce(blocks_.size() < NetOp::kMaxDepth, "blocks nest at most ", NetOp::kMaxDepth - 1, " deep");
  blocks_.emplace_back();
}

void Program::close_block() {
  enforce(blocks_.size() > (loops_.empty() ? 1 : loops_.back().before.depth + 1),
          "the program has no open block");
  OperatorPtr net = create_net(blocks_.back());
  blocks_.pop_back();
  blocks_.back().push_back(std::move(net));
}

Program::Mark Program::mark() const {
  return {variables_.size(), blocks_.size(), blocks_.back().size(), bodies_.size(), seed_};
}

void Program::roll_back(const Mark& mark) {
  for (; variables_.size() > mark.variables; variables_.pop_back()) {
    indices_.erase(variables_.back().name);
  }
  blocks_.resize(std::min(mark.depth, blocks_.size()));
  blocks_.back().resize(std::min(mark.ops, blocks_.back().size()));
  bodies_.resize(std::min(mark.bodies, bodies_.size()));
  std::erase_if(loops_, [&](const OpenLoop& loop) { return loop.before.depth >= mark.depth; });
  const auto gone = [this](const std::string& name) { return !name.empty() && !find(name); };
  for (OpenLoop& loop : loops_) {
    for (auto* links : {&loop.sequences, &loop.memories, &loop.seeds}) {
      std::erase_if(*links, [&](const OpenLoop::Link& link) { return gone(link.argument); });
      for (OpenLoop::Link& link : *links) {
        if (gone(link.next)) link.next.clear();
      }
    }
    std::erase_if(loop.step_outputs, gone);
    // What `before_loop` appended is in an outer block.
    Operators& outer = blocks_[loop.before.depth - 1];
    const auto writes_gone = [&](const auto& slot) {
      return std::ranges::any_of(slot.second, gone);
    };
    while (!outer.empty() && std::ranges::any_of(outer.back()->outputs(), writes_gone)) {
      outer.pop_back();
    }
  }
  seed_ = mark.seed;
  ++version_;
}

void Program::atomically(const std::function<void()>& change) {
  const Mark before = mark();
  try {
    change();
  } catch (...) {
    roll_back(before);
    throw;
  }
}

std::string Program::debug_string() const {
  const auto typed = [this](const std::string& name) {
    const VarInfo& info = variable(name);
    if (info.records != 0) return name;
    return cat(name, ": ", info.type_text(),
               info.lod.empty() ? "" : cat(" by ", join(info.lod, " by ")));
  };
  std::string text = "program {\n";
  for (const VarInfo& info : variables_) {
    if (info.kind == VarKind::kTemporary) continue;
    text += indented(cat(kind_name(info.kind), " ", typed(info.name), info.first_value_text()));
  }
  for (const OperatorPtr& op : ops()) text += indented(op->debug_string(typed));
  return text + "}";
}

}  // namespace opsmith
