#include "program/steps.h"

#include <chrono>

namespace opsmith {
namespace {

using Clock = std::chrono::steady_clock;
using Link = Schedule::Loop::Link;

// What a forward loop keeps for its gradient: the values of the same variables, for each step.
struct Tape {
  std::span<const int> variables;
  std::vector<Value> values;
  Index steps = 0;
};

class Runner {
 public:
  Runner(const std::shared_ptr<const Schedule>& schedule, std::span<Cell* const> cells,
         const DeviceContext& context, const RunOptions& options)
      : schedule_(schedule), cells_(cells), context_(context), options_(options) {}

  void run(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      try {
        if (options_.profile == nullptr) {
          run(step);
        } else {
          time(step);
        }
      } catch (const CheckError& error) {
        blame(*step.node->op, error);
      }
      for (const int variable : step.dying) cells_[variable]->clear();
    }
  }

 private:
  static constexpr auto kPollInterval = std::chrono::milliseconds(100);

  void run(const Step& step) {
    if (step.kind == Step::Kind::kLaunch) [[likely]] {
      for (const int variable : step.made) {
        cells_[variable]->value = Value::allocate(cells_[variable]->type, context_);
      }
      for (const auto [use, cell] : step.patches) *use = cell->value.view.data;
      step.call.launch(*step.kernel, context_);
    } else if (step.kind == Step::Kind::kShare) {
      Cell& output = *cells_[step.node->outputs[0].variable];
      output.value = step.patches[0].cell->value.shrunk(output.type);
    } else if (step.kind == Step::Kind::kLate) {
      run_late(*step.node);
    } else {
      run_loop(step);
    }
  }

  void time(const Step& step) {
    const Clock::duration before = timed_;
    context_.synchronize();
    const Clock::time_point start = Clock::now();
    run(step);
    context_.synchronize();
    const std::chrono::duration<double> own = Clock::now() - start - (timed_ - before);
    options_.profile->add(*step.node->op, schedule_, own.count());
    timed_ = before + (Clock::now() - start);
  }

  void run_late(const Schedule::Node& node) {
    Arena arena;
    Call call = node.infer(
        [this](const Schedule::Operand& input) {
          OpsmithTensor view = cells_[input.variable]->value.view;
          if (!input.read) view.data = nullptr;
          return view;
        },
        arena);
    for (const Schedule::Operand& output : node.outputs) {
      cells_[output.variable]->value = Value::describe(call.output(output.slot)[output.item]);
    }
    if (!node.runs) return;
    std::vector<Value> unused;
    node.each_computed(call, schedule_->uses, [&](OpsmithTensor& output, int variable) {
      Value& value = variable == Schedule::kNone ? unused.emplace_back() : cells_[variable]->value;
      value = Value::allocate(output, context_);
      output.data = value.view.data;
    });
    call.launch(call.kernel(context_.place()), context_);
    if (!call.op().has_dynamic_dims()) return;
    for (const Schedule::Operand& output : node.outputs) {
      if (!call.op().outputs()[output.slot].dynamic) continue;
      Value& value = cells_[output.variable]->value;
      value = value.shrunk(call.output(output.slot)[output.item]);
    }
  }

  // Values pass through loops by sharing, so one that is updated in place needs memory of its own.
  Value read(int variable) const {
    const Value& value = cells_[variable]->value;
    return schedule_->uses[variable].updated ? value.clone(context_) : value;
  }

  void write(int variable, Value value) const {
    cells_[variable]->value =
        schedule_->uses[variable].updated ? value.clone(context_) : std::move(value);
  }

  LoopRun enter(const Schedule::Loop& loop) const {
    LoopRun state;
    for (const Link& link : loop.sequences) state.sequences.push_back(read(link.outer));
    for (const Link& link : loop.initial) {
      state.memories.push_back(link.outer == Schedule::kNone ? LoopRun::skipped()
                                                             : read(link.outer));
    }
    for (const Link& link : loop.stacked) {
      state.stacked.push_back(link.inner == Schedule::kNone ? LoopRun::skipped()
                                                            : Value{cells_[link.inner]->type});
    }
    if (loop.condition.outer != Schedule::kNone) state.condition = read(loop.condition.outer);
    return state;
  }

  void run_body(const Step& step, std::vector<Value>& arguments, std::vector<Value>& results) {
    const Schedule::Loop& loop = *step.node->loop;
    auto argument = arguments.begin();
    for (const auto* links : {&loop.sequences, &loop.initial}) {
      for (const Link& link : *links) {
        if (link.inner != Schedule::kNone) write(link.inner, std::move(*argument));
        ++argument;
      }
    }
    run(*step.body);
    for (const auto* links : {&loop.finals, &loop.stacked}) {
      for (const Link& link : *links) {
        results.push_back(link.inner == Schedule::kNone ? Value() : read(link.inner));
      }
    }
    if (loop.condition.inner != Schedule::kNone) results.push_back(read(loop.condition.inner));
  }

  void run_loop(const Step& step) {
    const Schedule::Loop& loop = *step.node->loop;
    const LoopOp& op = *as_loop(*step.node->op);
    LoopRun state = enter(loop);
    const Tape* followed = nullptr;
    std::shared_ptr<Tape> recorded;
    if (op.kind() == LoopOp::Kind::kGradient) {
      followed = static_cast<const Tape*>(cells_[loop.tape]->value.owner.get());
      state.steps = followed->steps;
    } else if (loop.tape != Schedule::kNone) {
      recorded = std::make_shared<Tape>(Tape{step.made, {}});
    }
    const auto one_step = [&](Index iteration, auto& arguments, auto& results) {
      if (followed != nullptr) restore(*followed, followed->steps - 1 - iteration);
      run_body(step, arguments, results);
      if (recorded) {
        for (const int variable : step.made) recorded->values.push_back(cells_[variable]->value);
      }
      if (op.kind() == LoopOp::Kind::kWhile && options_.poll) poll();
    };
    state.run(op, std::cref(one_step), context_);
    for (std::size_t i = 0; i < loop.finals.size(); ++i) {
      if (loop.finals[i].outer != Schedule::kNone) write(loop.finals[i].outer, state.memories[i]);
    }
    for (std::size_t i = 0; i < loop.stacked.size(); ++i) {
      if (loop.stacked[i].outer != Schedule::kNone)
        cells_[loop.stacked[i].outer]->value = state.stacked[i];
    }
    if (!recorded) return;
    recorded->steps = state.steps;
    cells_[loop.tape]->value.owner = std::move(recorded);
  }

  void restore(const Tape& tape, Index step) const {
    auto value = tape.values.begin() + step * std::ssize(tape.variables);
    for (const int variable : tape.variables) cells_[variable]->value = *value++;
  }

  void poll() {
    const Clock::time_point now = Clock::now();
    if (!next_poll_) next_poll_ = now + kPollInterval;
    if (now < *next_poll_) return;
    next_poll_.reset();
    options_.poll();
  }

  const std::shared_ptr<const Schedule>& schedule_;
  std::span<Cell* const> cells_;
  const DeviceContext& context_;
  const RunOptions& options_;
  Clock::duration timed_{};  // All that is in the profile so far, with the time to put it there.
  std::optional<Clock::time_point> next_poll_;
};

}  // namespace

void run_steps(const std::vector<Step>& steps, const std::shared_ptr<const Schedule>& schedule,
               std::span<Cell* const> cells, const DeviceContext& context,
               const RunOptions& options) {
  Runner(schedule, cells, context, options).run(steps);
}

void blame(const LeafOp& op, const CheckError& error) {
  fail(error.what(), "\n  in ", op.heading());
}

}  // namespace opsmith
