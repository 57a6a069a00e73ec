// The part of Program that builds and checks loops.
#include <algorithm>

#include "core/registry.h"
#include "program/program.h"

namespace opsmith {
namespace {

// What each step of a loop adds to a seed. It differs by depth, so that no two steps of nested
// loops reach the same seed.
Index seed_stride(std::size_t depth) {
  std::uint64_t stride = 1;
  for (std::size_t i = 0; i <= depth; ++i) stride *= 0x9e3779b97f4a7c15U;
  return static_cast<Index>(stride);
}

}  // namespace

void Program::check_no_open_loop(std::string_view done) const {
  enforce(loops_.empty(), "the program cannot be ", done, " while the body of a loop is open");
}

void Program::open_loop() {
  const Mark before = mark();
  open_block();
  bodies_.push_back(++body_count_);
  loops_.push_back({before, body_count_});
  ++version_;
}

Program::OpenLoop& Program::innermost_loop() {
  enforce(!loops_.empty(), "the program has no open loop");
  return loops_.back();
}

const VarInfo& Program::outer_variable(std::string_view name) {
  const VarInfo& info = variable(name);
  check_visible(info);
  enforce(info.body != innermost_loop().body, "'", name,
          "' is computed inside the loop, but is needed before its first step; make it outside");
  return info;
}

const VarInfo& Program::declare_argument(std::string name, const VarInfo& outer, bool is_step,
                                         int body) {
  enforce(!is_step || !outer.shape.empty(), "the step input '", outer.name,
          "' is a scalar, which has no axis for time");
  declare_temporary(std::move(name), is_step ? step_type(outer.view()) : outer.view(), body);
  if (!is_step) variables_.back().lod = outer.lod;
  return variables_.back();
}

const VarInfo& Program::add_step_input(std::string_view sequence) {
  const VarInfo& outer = outer_variable(sequence);
  OpenLoop& loop = innermost_loop();
  enforce(outer.lod.empty(), "'", sequence, "' has a LoD, but a step input must be time-major");
  for (const OpenLoop::Link& link : loop.sequences) {
    const VarInfo& other = variable(link.outer);
    const bool fits = outer.shape.empty() || outer.shape[0] == other.shape[0] ||
                      std::min(outer.shape[0], other.shape[0]) == OPSMITH_UNKNOWN;
    enforce(fits, "the step input '", outer.name, "' is ", outer.type_text(), ", but '", other.name,
            "' has ", other.shape[0], " steps; time is axis 0");
  }
  const VarInfo& step = declare_argument(unique_name("step"), outer, /*is_step=*/true, loop.body);
  loop.sequences.push_back({outer.name, step.name});
  return step;
}

const VarInfo& Program::add_memory(std::string_view initial) {
  const VarInfo& outer = outer_variable(initial);
  OpenLoop& loop = innermost_loop();
  const VarInfo& memory =
      declare_argument(unique_name("memory"), outer, /*is_step=*/false, loop.body);
  loop.memories.push_back({outer.name, memory.name});
  return memory;
}

void Program::update_memory(std::string_view memory, std::string_view value) {
  std::vector<OpenLoop::Link>& memories = innermost_loop().memories;
  const auto link = std::ranges::find(memories, memory, &OpenLoop::Link::argument);
  enforce(link != memories.end(), "'", memory, "' is not a memory of this loop");
  enforce(link->next.empty(), "the memory '", memory, "' is updated twice");
  const VarInfo& first = variable(memory);
  const VarInfo& next = variable(value);
  check_visible(next);
  enforce(may_match(first.view(), next.view()), "a memory keeps its dtype and shape, but '", memory,
          "' starts as ", first.type_text(), " and is updated with ", next.type_text());
  link->next = value;
}

void Program::add_step_output(std::string_view value) {
  check_visible(variable(value));
  innermost_loop().step_outputs.emplace_back(value);
}

void Program::before_loop(const std::function<void()>& change) {
  OpenLoop loop = std::move(innermost_loop());
  loops_.pop_back();
  bodies_.pop_back();
  const auto first = blocks_.begin() + static_cast<std::ptrdiff_t>(loop.before.depth);
  std::vector<Operators> inner(std::make_move_iterator(first),
                               std::make_move_iterator(blocks_.end()));
  blocks_.resize(loop.before.depth);
  const auto resume = [&] {
    std::ranges::move(inner, std::back_inserter(blocks_));
    bodies_.push_back(loop.body);
    loops_.push_back(std::move(loop));
  };
  try {
    atomically(change);
  } catch (...) {
    resume();
    throw;
  }
  resume();
}

// The state itself outside loops. The gradient of a step finds that step's seed on the tape.
std::string Program::seed_for_step(std::string state) {
  for (OpenLoop& loop : loops_) {
    const VarInfo& seed =
        declare_argument(unique_name("step_seed"), variable(state), /*is_step=*/false, loop.body);
    loop.seeds.push_back({std::exchange(state, seed.name), seed.name});
  }
  return state;
}

const LoopOp& Program::close_static_rnn(bool reverse) {
  Slots inputs{{"sequences", {}}};
  for (const auto& link : innermost_loop().sequences) inputs["sequences"].push_back(link.outer);
  return close_loop(LoopOp::Kind::kStaticRnn, std::move(inputs), {}, {{"reverse", reverse}});
}

const LoopOp& Program::close_while(std::string_view first_condition,
                                   std::string_view next_condition) {
  enforce(innermost_loop().sequences.empty(), "a while_loop takes no step input");
  check_visible(variable(next_condition));
  return close_loop(LoopOp::Kind::kWhile, {{"condition", {outer_variable(first_condition).name}}},
                    next_condition, {});
}

const LoopOp& Program::close_loop(LoopOp::Kind kind, Slots inputs, std::string_view next_condition,
                                  const AttributeMap& attrs) {
  OpenLoop open = innermost_loop();
  enforce(blocks_.size() == open.before.depth + 1, "a block inside the loop is still open");
  std::shared_ptr<const LoopOp> loop;
  atomically([&] {
    for (OpenLoop::Link& seed : open.seeds) {
      const Tensor stride = Tensor::from<Index>({2}, {seed_stride(loops_.size() - 1), 0});
      const Slots terms{{"x", {seed.argument}}, {"y", {add_constant(stride.view()).name}}};
      seed.next = append(Registry::global().get("add"), terms).output("out");
      open.memories.push_back(seed);
    }
    const std::string stem = unique_name(LoopOp::schema(kind).name());
    const auto output_name = [&](const auto&... parts) {
      const std::string name = cat(stem, ".", parts...);
      return find(name) ? unique_name(name) : name;
    };
    Slots outputs{{"tape", {output_name("tape")}}};
    Body body{{}, blocks_.back(), {}};
    for (const OpenLoop::Link& link : open.sequences) body.arguments.push_back(link.argument);
    for (const OpenLoop::Link& link : open.memories) {
      enforce(!link.next.empty(), "the memory '", link.argument, "', which starts as '", link.outer,
              "', is never updated; call update_memory");
      outputs["final"].push_back(output_name("final[", body.results.size(), "]"));
      inputs["initial"].push_back(link.outer);
      body.arguments.push_back(link.argument);
      body.results.push_back(link.next);
    }
    for (std::size_t i = 0; i < open.step_outputs.size(); ++i) {
      outputs["stacked"].push_back(output_name("stacked[", i, "]"));
      body.results.push_back(open.step_outputs[i]);
    }
    if (kind == LoopOp::Kind::kWhile) body.results.emplace_back(next_condition);
    loop = std::make_shared<LoopOp>(kind, std::move(inputs), outputs, std::move(body), attrs);
    declare_loop_outputs(*loop, open.body);
  });
  bodies_.pop_back();
  loops_.pop_back();
  blocks_.pop_back();
  blocks_.back().push_back(loop);
  return *loop;
}

void Program::cancel_loop() { roll_back(Mark(innermost_loop().before)); }

void Program::declare_loop(const LoopOp& loop) {
  for (const auto& [slot, names] : loop.inputs()) {
    if (slot == "tape") continue;
    for (const std::string& name : names) check_visible(variable(name));
  }
  const std::size_t visible = bodies_.size();
  const int body = ++body_count_;
  if (loop.kind() == LoopOp::Kind::kGradient) {
    const VarInfo& tape = variable(loop.tape());
    enforce(tape.records != 0 && (tape.body == 0 || std::ranges::count(bodies_, tape.body) != 0),
            "'", tape.name, "' is not the tape of a loop in this block");
    for (const std::string& name : loop.body().restored) {
      enforce(variable(name).body == tape.records, "'", name, "' is not on '", tape.name, "'");
    }
    bodies_.push_back(tape.records);
  }
  bodies_.push_back(body);
  auto argument = loop.body().arguments.begin();
  for (const std::string& name : loop.sequences()) {
    declare_argument(*argument++, variable(name), /*is_step=*/true, body);
  }
  for (const std::string& name : loop.initial()) {
    declare_argument(*argument++, variable(name), /*is_step=*/false, body);
  }
  for (const LeafOp* leaf : flatten(loop.body().ops)) declare_outputs(*leaf);
  for (const std::string& name : loop.body().results) check_visible(variable(name));
  bodies_.resize(visible);
  bodies_.push_back(body);
  declare_loop_outputs(loop, body);
  bodies_.pop_back();
}

// While `body` is still the innermost.
void Program::declare_loop_outputs(const LoopOp& loop, int body) {
  const int outside = bodies_.size() > 1 ? bodies_.rbegin()[1] : 0;
  const bool forward = loop.kind() != LoopOp::Kind::kGradient;
  Index steps = forward ? OPSMITH_UNKNOWN : variable(loop.tape()).shape[0];
  for (std::size_t i = 0; i < loop.sequences().size(); ++i) {
    steps = loop.merge_steps(steps, i, variable(loop.sequences()[i]).view());
  }
  if (loop.kind() == LoopOp::Kind::kWhile) {
    loop.check_condition(variable(loop.input("condition")).view());
    loop.check_condition(variable(loop.body().results.back()).view());
  }
  for (std::size_t i = 0; i < loop.finals().size(); ++i) {
    const VarInfo& first = variable(loop.initial()[i]);
    loop.check_memory(i, first.view(), variable(loop.next(i)).view());
    declare_argument(loop.finals()[i], first, /*is_step=*/false, outside);
  }
  Arena arena;
  for (std::size_t i = 0; i < loop.stacked().size(); ++i) {
    const OpsmithTensor step = variable(loop.step_output(i)).view();
    declare_temporary(loop.stacked()[i], stacked_type(steps, step, arena), outside);
  }
  if (!forward) return;
  declare({.name = loop.tape(),
           .dtype = DType::kInt64,
           .shape = {steps},
           .body = outside,
           .records = body});
}

}  // namespace opsmith
