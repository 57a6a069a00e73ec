// Makes a plan: infers the shapes, picks the kernels and places the buffers.
#include <algorithm>

#include "program/packer.h"
#include "program/plan.h"

namespace opsmith {

// A variable's memory is in one of three places. Feeds, parameters and most fetches have their own,
// which their cell points to. What passes through a loop, or has a shape that depends on data, is
// allocated as the run goes and held by its cell. All else has a room in the workspace.
class Planner {
 public:
  Planner(Plan& plan, Place place)
      : plan_(plan), schedule_(*plan.schedule_), place_(place), buffers_(schedule_.uses.size()) {
    plan.cells_.resize(buffers_.size());
  }

  void build(const Program& program, std::span<const Feed> feeds) {
    for (const Feed& feed : feeds) {
      const VarInfo& info = program.variables()[feed.variable];
      buffers_[feed.variable].tensor = keep(feed.tensor);
      plan_.inputs_.push_back({info.name, &cell(feed.variable), feed.on_device != nullptr});
    }
    for (const Schedule::Given& given : schedule_.given) add_given(given);
    for (const int fetch : schedule_.fetches) buffers_[fetch].fetched = true;
    add_block(schedule_.nodes);
    for (const int fetch : schedule_.fetches) {
      // Of two fetches of one variable, the second is a copy.
      plan_.results_.push_back({&cell(fetch), std::exchange(buffers_[fetch].direct, false)});
    }
    for (const std::vector<int>& lod : schedule_.lods) {
      for (const int offsets : lod) {
        cell(offsets);
        waits_ = waits_ || buffers_[offsets].held;
      }
    }
    plan_.workspace_bytes_ = packer_.size();
    if (place_.is_cuda()) add_stages();
  }

 private:
  static constexpr int kNone = Schedule::kNone;
  using Node = Schedule::Node;
  using Operand = Schedule::Operand;

  struct Buffer {
    OpsmithTensor tensor{};
    int room = kNone;
    bool held = false;
    bool fetched = false;
    bool direct = false;
  };

  // A stretch of the workspace. A variable shares it with its reshaped views.
  struct Room {
    Index offset;
    Index bytes;
    int users;
  };

  // The dtype and shape alone, in the plan's own memory.
  OpsmithTensor keep(const OpsmithTensor& tensor) {
    return {nullptr,     plan_.arena_.copy(tensor.shape, tensor.rank),
            nullptr,     tensor.size,
            tensor.rank, tensor.dtype};
  }

  // Empties `items` into the plan's own memory.
  template <typename T>
  std::span<T> keep(std::vector<T>& items) {
    const std::span<T> kept(plan_.arena_.copy(items.data(), items.size()), items.size());
    items.clear();
    return kept;
  }

  Cell& cell(int variable) {
    Cell*& found = plan_.cells_[variable];
    if (found != nullptr) return *found;
    const Buffer& buffer = buffers_[variable];
    found = &plan_.all_cells_.emplace_back(Cell{{buffer.tensor}, buffer.tensor});
    if (buffer.room != kNone) {
      plan_.offsets_.emplace_back(&found->value.view.data, rooms_[buffer.room].offset);
    }
    return *found;
  }

  void hold(int variable, const OpsmithTensor& type) {
    buffers_[variable].tensor = type;
    buffers_[variable].held = true;
    plan_.transient_.push_back(&cell(variable));
  }

  void add_given(const Schedule::Given& given) {
    buffers_[given.variable].tensor = given.info.view();
    if (schedule_.uses[given.variable].need != Need::kData) return;
    if (given.info.persistent()) {
      const bool advances =
          given.info.kind == VarKind::kRandom && schedule_.uses[given.variable].drawn;
      plan_.states_.push_back({&given.info, &cell(given.variable), advances});
    } else {
      cell(given.variable);
    }
  }

  void add_stages() {
    // For a larger feed that is on the device already, a copy would cost more than a graph saves.
    constexpr Index kMostToCopy = Index{16} << 20;
    const auto stage = [this](const Cell& cell) {
      const Index bytes = (bytes_of(cell.type) / 64 + 1) * 64;
      return std::exchange(plan_.workspace_bytes_, plan_.workspace_bytes_ + bytes);
    };
    for (std::size_t i = 0; i < plan_.inputs_.size(); ++i) {
      Plan::Input& input = plan_.inputs_[i];
      if (schedule_.uses[schedule_.fed[i]].need != Need::kData) continue;
      if (!input.on_device || bytes_of(input.cell->type) <= kMostToCopy)
        input.stage = stage(*input.cell);
    }
    plan_.results_begin_ = plan_.workspace_bytes_;
    for (Plan::Result& result : plan_.results_) {
      if (result.cell->type.size != OPSMITH_UNKNOWN) result.stage = stage(*result.cell);
    }
    if (!waits_) plan_.replay_ = std::make_shared<Replay>();
  }

  const std::vector<Step>& add_block(const std::vector<Node>& nodes) {
    std::vector<Step>& steps = plan_.blocks_.emplace_back();
    steps.reserve(nodes.size());
    for (const Node& node : nodes) {
      std::optional<Step> step;
      try {
        step = node.loop ? plan_loop(node) : plan_op(node);
      } catch (const CheckError& error) {
        blame(*node.op, error);
      }
      for (const Operand& input : node.inputs) {
        Buffer& buffer = buffers_[input.variable];
        if (input.last_read) release(std::exchange(buffer.room, kNone));
        if (input.last_use && buffer.held) listed_.push_back(input.variable);
      }
      if (step) {
        step->dying = keep(listed_);
        steps.push_back(*step);
      } else if (!listed_.empty() && !steps.empty()) {
        listed_.insert(listed_.end(), steps.back().dying.begin(), steps.back().dying.end());
        steps.back().dying = keep(listed_);
      }
      listed_.clear();
    }
    return steps;
  }

  // Nothing if there is nothing to do in a run.
  std::optional<Step> plan_op(const Node& node) {
    bool late = node.op->op().has_dynamic_dims();
    const auto type_of = [&](const Operand& input) {
      late = late || buffers_[input.variable].tensor.size == OPSMITH_UNKNOWN;
      return buffers_[input.variable].tensor;
    };
    Step step{Step::Kind::kLaunch, &node, node.infer(type_of, plan_.arena_)};
    step.call.forget_dynamic_dims();
    for (const Operand& output : node.outputs) {
      const OpsmithTensor& type = step.call.output(output.slot)[output.item];
      buffers_[output.variable].tensor = type;
      if (late) hold(output.variable, type);
    }
    if (node.runs) step.kernel = &step.call.kernel(place_);
    if (late) {
      for (const Operand& input : node.inputs) cell(input.variable);
      step.kind = Step::Kind::kLate;
      waits_ = true;
      return step;
    }
    if (!node.runs) return std::nullopt;
    if (const int source = viewed(node, step.call); source != kNone) return plan_view(step, source);
    for (const Operand& input : node.inputs) {
      if (input.read) point(step.call.input(input.slot)[input.item], input.variable);
    }
    place_outputs(node, step.call);
    step.made = keep(listed_);
    step.patches = keep(patches_);
    return step;
  }

  // The variable whose memory the output can simply share, if there is one.
  int viewed(const Node& node, const Call& call) const {
    const int slot = call.viewed_input();
    if (slot < 0) return kNone;
    const Operand& input = *std::ranges::find(node.inputs, slot, &Operand::slot);
    const int output = node.outputs[0].variable;
    const bool leaves = schedule_.uses[output].passed && buffers_[input.variable].room != kNone;
    const bool updated = schedule_.uses[input.variable].updated || schedule_.uses[output].updated;
    return !input.read || leaves || updated || buffers_[output].fetched ? kNone : input.variable;
  }

  std::optional<Step> plan_view(Step& step, int source) {
    const int output = step.node->outputs[0].variable;
    if (const int room = buffers_[source].room; room != kNone) {
      ++rooms_[buffers_[output].room = room].users;
      return std::nullopt;
    }
    hold(output, buffers_[output].tensor);
    patches_.push_back({nullptr, &cell(source)});
    step.kind = Step::Kind::kShare;
    step.patches = keep(patches_);
    return step;
  }

  void point(OpsmithTensor& argument, int variable) {
    if (const int room = buffers_[variable].room; room != kNone) {
      plan_.offsets_.emplace_back(&argument.data, rooms_[room].offset);
    } else {
      patches_.push_back({&argument.data, &cell(variable)});
    }
  }

  void place_outputs(const Node& node, Call& call) {
    std::vector<int> unused;
    node.each_computed(call, schedule_.uses, [&](OpsmithTensor& output, int variable) {
      if (variable == kNone) {
        const int room = unused.emplace_back(take_room(node, output));
        plan_.offsets_.emplace_back(&output.data, rooms_[room].offset);
        return;
      }
      Buffer& buffer = buffers_[variable];
      if (buffer.fetched) {
        buffer.direct = true;
      } else if (schedule_.uses[variable].passed) {
        hold(variable, buffer.tensor);
        listed_.push_back(variable);
      } else {
        buffer.room = take_room(node, output);
      }
      point(output, variable);
    });
    for (const int room : unused) release(room);
  }

  int take_room(const Node& node, const OpsmithTensor& output) {
    // An input that is broadcast is read again after its first element could be written.
    const auto no_larger = [&](const Operand& operand) {
      return buffers_[operand.variable].tensor.size <= output.size;
    };
    if (node.op->op().entry().in_place && !node.op->op().mutates() &&
        std::ranges::all_of(node.inputs, no_larger) &&
        std::ranges::all_of(node.outputs, no_larger)) {
      for (const Operand& input : node.inputs) {
        Buffer& old = buffers_[input.variable];
        if (input.last_read && old.room != kNone && rooms_[old.room].users == 1 &&
            may_match(old.tensor, output)) {
          return std::exchange(old.room, kNone);
        }
      }
    }
    rooms_.push_back({packer_.take(bytes_of(output)), bytes_of(output), 1});
    return static_cast<int>(rooms_.size()) - 1;
  }

  void release(int room) {
    if (room == kNone || --rooms_[room].users != 0) return;
    packer_.give_back(rooms_[room].offset, rooms_[room].bytes);
  }

  // The body is planned once, in the same workspace. What it captures is live throughout.
  Step plan_loop(const Node& node) {
    const Schedule::Loop& loop = *node.loop;
    const LoopOp& op = *as_loop(*node.op);
    const auto type = [this](int variable) { return cell(variable).type; };
    waits_ = waits_ || op.kind() == LoopOp::Kind::kWhile;
    const bool forward = op.kind() != LoopOp::Kind::kGradient;
    Index steps = forward ? OPSMITH_UNKNOWN : type(loop.tape).shape[0];
    for (std::size_t i = 0; i < loop.sequences.size(); ++i) {
      steps = op.merge_steps(steps, i, type(loop.sequences[i].outer));
      hold(loop.sequences[i].inner, step_type(type(loop.sequences[i].outer)));
    }
    for (const auto [outer, inner] : loop.initial) {
      if (outer != kNone) hold(inner, type(outer));
    }
    Step step{Step::Kind::kLoop, &node, Call(op.op(), plan_.arena_)};
    step.body = &add_block(loop.body);
    for (std::size_t i = 0; i < loop.finals.size(); ++i) {
      const auto [outer, inner] = loop.finals[i];
      if (inner != kNone) op.check_memory(i, type(loop.initial[i].outer), type(inner));
      if (outer != kNone) hold(outer, type(loop.initial[i].outer));
    }
    for (const auto [outer, inner] : loop.stacked) {
      if (outer != kNone) hold(outer, stacked_type(steps, type(inner), plan_.arena_));
    }
    for (const int condition : {loop.condition.outer, loop.condition.inner}) {
      if (condition != kNone) op.check_condition(type(condition));
    }
    if (forward && loop.tape != kNone) {
      hold(loop.tape, stacked_type(steps, scalar_type(kOpsmithInt64), plan_.arena_));
    }
    for (const auto& [variable, need] : loop.saved) {
      if (need == Need::kData || buffers_[variable].tensor.size == OPSMITH_UNKNOWN) {
        cell(variable);
        listed_.push_back(variable);
      }
    }
    step.made = keep(listed_);
    return step;
  }

  Plan& plan_;
  const Schedule& schedule_;
  Place place_;
  std::vector<Buffer> buffers_;  // By variable.
  std::vector<Room> rooms_;
  Packer packer_;
  bool waits_ = false;  // Whether the host needs a value from the device before the run is over.
  // For the step that is being made.
  std::vector<int> listed_;
  std::vector<Step::Patch> patches_;
};

Plan::Plan(std::shared_ptr<const Schedule> schedule, const Program& program,
           std::span<const Feed> feeds, Place place)
    : schedule_(std::move(schedule)) {
  Planner(*this, place).build(program, feeds);
}

}  // namespace opsmith
