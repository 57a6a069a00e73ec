// Makes a plan: checks the feeds, infers the shapes, picks the kernels and places the buffers.
#include <algorithm>

#include "program/packer.h"
#include "program/plan.h"
#include "program/schedule.h"

namespace opsmith {

class Planner {
 public:
  Planner(Plan& plan, const Program& program, std::span<const int> fetches)
      : plan_(plan), program_(program), fetches_(fetches), buffers_(program.variables().size()) {}

  void build(std::span<const Feed> feeds, Place place) {
    std::vector<bool> lasting;
    for (const VarInfo& info : program_.variables()) lasting.push_back(info.persistent());
    for (const Feed& feed : feeds) {
      add_feed(feed);
      lasting[feed.variable] = true;
    }
    schedule_ = prune(program_, fetches_, lasting);
    for (int variable = 0; variable < std::ssize(buffers_); ++variable) add_variable(variable);
    for (const int fetch : fetches_) add_fetch(fetch);
    for (const Schedule::Node& node : schedule_.nodes) {
      for (const Schedule::Operand& input : node.inputs) {
        if (input.read) buffers_[input.variable].last_reader = &node;
        if (node.runs && node.op->op().inputs()[input.slot].mutated) {
          buffers_[input.variable].updated = true;
        }
      }
    }
    for (const Schedule::Node& node : schedule_.nodes) add_node(node, place);
    for (Plan::Result& result : plan_.results_) result.tensor = buffers_[result.variable].tensor;
    for (Plan::Input& input : plan_.inputs_) {
      input.binding = buffers_[input.variable].binding;
      input.updated = buffers_[input.variable].updated;
    }
    plan_.workspace_bytes_ = packer_.size();
  }

 private:
  static constexpr Index kNowhere = -1;

  // The memory of a variable: a binding, or else a stretch of the workspace.
  struct Buffer {
    OpsmithTensor tensor{};
    Plan::Binding* binding = nullptr;
    Index offset = kNowhere;
    const Schedule::Node* last_reader = nullptr;
    bool fed = false;
    bool updated = false;
  };

  // The dtype and shape alone, in the plan's own memory.
  OpsmithTensor keep(const OpsmithTensor& tensor) {
    return {nullptr,     plan_.arena_.copy(tensor.shape, tensor.rank),
            nullptr,     tensor.size,
            tensor.rank, tensor.dtype};
  }

  void add_feed(const Feed& feed) {
    const VarInfo& info = program_.variables()[feed.variable];
    Buffer& buffer = buffers_[feed.variable];
    enforce(info.kind == VarKind::kData, "'", info.name, "' is a ", kind_name(info.kind),
            " variable, but only data can be fed",
            info.persistent() ? "; use the executor's `set`" : "");
    enforce(!buffer.fed, "'", info.name, "' is fed twice");
    info.check_fits(feed.tensor, "the feed");
    buffer.fed = true;
    buffer.tensor = keep(feed.tensor);
    plan_.inputs_.push_back({feed.variable, info.name, buffer.tensor});
  }

  [[noreturn]] void refuse_missing(int variable) const {
    const VarInfo& info = program_.variables()[variable];
    const Schedule alone = prune(program_, fetches_, std::vector<bool>(buffers_.size()));
    fail("the feed for '", info.name, "', a ", info.type_text(), ", is missing",
         alone.needs[variable] != Need::kNothing
             ? ""
             : "; the fetches do not need it, but the program's updates do. To run without "
               "training, use program.clone(for_inference=True)");
  }

  void add_variable(int variable) {
    const VarInfo& info = program_.variables()[variable];
    const Need need = schedule_.needs[variable];
    Buffer& buffer = buffers_[variable];
    if (need == Need::kNothing || info.kind == VarKind::kTemporary) return;
    if (info.kind == VarKind::kData && !buffer.fed) refuse_missing(variable);
    if (info.kind != VarKind::kData) buffer.tensor = keep(info.view());
    if (need != Need::kData) return;
    buffer.binding = &plan_.bindings_.emplace_back();
    if (info.kind == VarKind::kConstant) {
      buffer.binding->data = plan_.constants_.emplace_back(info.initializer->value).view().data;
    }
    if (info.persistent()) plan_.states_.push_back({info, buffer.binding});
  }

  void add_fetch(int variable) {
    Buffer& buffer = buffers_[variable];
    const bool copied = buffer.binding != nullptr;
    if (!copied) buffer.binding = &plan_.bindings_.emplace_back();
    plan_.results_.push_back({variable, {}, buffer.binding, copied});
  }

  void point(OpsmithTensor& argument, const Buffer& buffer) {
    if (buffer.binding == nullptr) {
      plan_.offsets_.emplace_back(&argument.data, buffer.offset);
    } else {
      argument.data = buffer.binding->data;
      buffer.binding->uses.push_back(&argument.data);
    }
  }

  Call infer(const Schedule::Node& node) {
    const auto lookup = [this](const std::string& name) {
      return buffers_[program_.index(name)].tensor;
    };
    try {
      return node.op->infer(lookup, plan_.arena_);
    } catch (const CheckError& error) {
      blame(*node.op, error);
    }
  }

  void add_node(const Schedule::Node& node, Place place) {
    Call call = infer(node);
    for (const Schedule::Operand& output : node.outputs) {
      buffers_[output.variable].tensor = call.output(output.slot)[output.item];
    }
    if (!node.runs) return;
    for (const Schedule::Operand& input : node.inputs) {
      if (input.read) point(call.input(input.slot)[input.item], buffers_[input.variable]);
    }
    place_outputs(node, call);
    for (const Schedule::Operand& input : node.inputs) {
      if (buffers_[input.variable].last_reader == &node) release(buffers_[input.variable]);
    }
    plan_.steps_.push_back({call, &call.kernel(place), node.op});
  }

  void place_outputs(const Schedule::Node& node, Call& call) {
    const Op& op = call.op();
    std::vector<Buffer> unused;
    auto named = node.outputs.begin();
    for (int slot = 0; slot < std::ssize(op.outputs()); ++slot) {
      bool any = false;
      for (int item = 0; item < std::ssize(call.output(slot)); ++item) {
        OpsmithTensor& output = call.output(slot)[item];
        const bool has_name =
            named != node.outputs.end() && named->slot == slot && named->item == item;
        const int variable = has_name ? named++->variable : -1;
        const bool needed = has_name && schedule_.needs[variable] == Need::kData;
        if (!needed && op.outputs()[slot].on_request) continue;
        any = true;
        Buffer& buffer = needed ? buffers_[variable] : unused.emplace_back(Buffer{output});
        if (buffer.binding == nullptr) buffer.offset = take_memory(node, output);
        point(output, buffer);
      }
      if (!any && op.outputs()[slot].on_request) call.decline(slot);
    }
    for (Buffer& buffer : unused) release(buffer);
  }

  Index take_memory(const Schedule::Node& node, const OpsmithTensor& output) {
    // An input that is broadcast is read again after its first element could be written.
    const auto no_larger = [&](const Schedule::Operand& operand) {
      return buffers_[operand.variable].tensor.size <= output.size;
    };
    if (node.op->op().entry().in_place && !node.op->op().mutates() &&
        std::ranges::all_of(node.inputs, no_larger) &&
        std::ranges::all_of(node.outputs, no_larger)) {
      for (const Schedule::Operand& input : node.inputs) {
        Buffer& old = buffers_[input.variable];
        if (old.last_reader == &node && old.offset != kNowhere &&
            old.tensor.dtype == output.dtype && shape_of(old.tensor) == shape_of(output)) {
          return std::exchange(old.offset, kNowhere);
        }
      }
    }
    return packer_.take(bytes_of(output));
  }

  void release(Buffer& buffer) {
    if (buffer.offset == kNowhere) return;
    packer_.give_back(std::exchange(buffer.offset, kNowhere), bytes_of(buffer.tensor));
  }

  Plan& plan_;
  const Program& program_;
  std::span<const int> fetches_;
  std::vector<Buffer> buffers_;  // By variable.
  Schedule schedule_;
  Packer packer_;
};

Plan::Plan(const Program& program, std::span<const Feed> feeds, std::span<const int> fetches,
           Place place)
    : program_id_(program.id()), program_version_(program.version()), ops_(program.ops()) {
  Planner(*this, program, fetches).build(feeds, place);
}

}  // namespace opsmith
