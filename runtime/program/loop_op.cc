#include "program/loop_op.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/registry.h"

namespace opsmith {
namespace {

constexpr std::array<std::string_view, 3> kTypes = {"opsmith.static_rnn", "opsmith.while_loop",
                                                    "opsmith.loop_grad"};

std::string type_text(const OpsmithTensor& tensor) {
  return cat(dtype_of(tensor), shape_of(tensor));
}

// The variables whose data some op reads.
std::set<std::string> read_by(const Operators& ops) {
  std::set<std::string> read;
  for (const LeafOp* leaf : flatten(ops)) {
    const LoopOp* loop = as_loop(*leaf);
    std::uint64_t computed = 0;
    for (std::size_t slot = 0; slot < leaf->op().outputs().size(); ++slot) {
      const bool declined =
          leaf->op().outputs()[slot].on_request && !any_named(leaf->outputs_at(slot));
      computed |= std::uint64_t{declined ? 0U : 1U} << slot;
    }
    for (std::size_t slot = 0; slot < leaf->op().inputs().size(); ++slot) {
      const Names& names = leaf->inputs_at(slot);
      for (const std::string& name : names) {
        const bool reads = loop == nullptr
                               ? leaf->op().reads(slot, computed) || leaf->op().mutates()
                               : &names != &loop->captured() || loop->reads(name);
        if (reads) read.insert(name);
      }
    }
  }
  return read;
}

}  // namespace

// What the base class needs, worked out before the body is moved.
struct LoopOp::Prepared {
  Prepared(Slots given, AttributeMap given_attrs, const Body& body)
      : inputs(std::move(given)), attrs(std::move(given_attrs)), net(body.ops) {
    attrs[kBodyAttr] = 0;
    std::unordered_set<std::string_view> known;
    for (const Names* names : {&body.arguments, &body.restored}) {
      for (const std::string& name : *names) {
        enforce(!name.empty() && known.insert(name).second, "the body of a loop takes '", name,
                "' twice, or with no name");
      }
    }
    Names& captured = inputs["captured"] = {};
    const auto capture = [&](const Names& names) {
      for (const std::string& name : names) {
        if (known.insert(name).second) captured.push_back(name);
      }
    };
    capture(net.inputs(NetOp::kSlot));
    known.insert(net.outputs(NetOp::kSlot).begin(), net.outputs(NetOp::kSlot).end());
    capture(body.results);
  }

  Slots inputs;
  AttributeMap attrs;
  NetOp net;
};

const Op& LoopOp::schema(Kind kind) {
  return Registry::global().get(kTypes.at(static_cast<int>(kind)));
}

std::optional<LoopOp::Kind> LoopOp::kind_of(const Op& op) {
  const auto* found = std::ranges::find(kTypes, op.type());
  if (found == kTypes.end()) return std::nullopt;
  return static_cast<Kind>(found - kTypes.begin());
}

LoopOp::LoopOp(Kind kind, Slots inputs, Slots outputs, Body body, AttributeMap attrs)
    : LoopOp(kind, Prepared(std::move(inputs), std::move(attrs), body), std::move(outputs),
             std::move(body)) {}

LoopOp::LoopOp(Kind kind, Prepared&& prepared, Slots&& outputs, Body&& body)
    : LeafOp(schema(kind), std::move(prepared.inputs), std::move(outputs), prepared.attrs),
      kind_(kind),
      body_(std::move(body)),
      read_(read_by(body_.ops)),
      depth_(prepared.net.depth()) {
  const auto require = [&](bool holds, const auto&... message) {
    if (!holds) op().refuse(op().entry().where, message...);
  };
  require(kind != Kind::kStaticRnn || !sequences().empty(),
          "it needs a step input, which says how many steps there are");
  require(kind == Kind::kGradient || body_.restored.empty(), "only a loop_grad restores variables");
  require(kind != Kind::kGradient || stacked().size() <= sequences().size(),
          "each stacked gradient needs its forward sequence");
  require(!tape().empty(), "the tape needs a name");
  require(finals().size() == initial().size(), "final needs one name for each of initial");
  require(std::ranges::count(finals(), "") + std::ranges::count(stacked(), "") == 0,
          "each output needs a name");
  const std::size_t arguments = sequences().size() + initial().size();
  require(body_.arguments.size() == arguments, "the body must take ", arguments,
          " arguments, but takes ", body_.arguments.size());
  const std::size_t results = finals().size() + stacked().size() + (kind == Kind::kWhile ? 1 : 0);
  require(body_.results.size() == results, "the body must give ", results, " results, but gives ",
          body_.results.size());
  read_.insert(body_.results.begin(), body_.results.end());
  std::set<std::string> updated;
  for (const LeafOp* leaf : flatten(body_.ops)) {
    for (std::string& name : leaf->updates()) updated.insert(std::move(name));
  }
  for (const std::string& name : captured()) {
    if (updated.contains(name)) updates_.push_back(name);
  }
}

const Names& LoopOp::sequences() const {
  static const Names kNone;
  return kind_ == Kind::kWhile ? kNone : inputs("sequences");
}

const std::string& LoopOp::tape() const {
  return kind_ == Kind::kGradient ? input("tape") : output("tape");
}

Names LoopOp::locals() const {
  Names names = body_.arguments;
  for (const LeafOp* leaf : flatten(body_.ops)) {
    for (const auto& [slot, written] : leaf->outputs()) {
      std::ranges::remove_copy(written, std::back_inserter(names), "");
    }
  }
  return names;
}

std::shared_ptr<const LoopOp> LoopOp::with_ops(Operators ops) const {
  return std::make_shared<LoopOp>(
      kind_, inputs(), outputs(),
      Body{body_.arguments, std::move(ops), body_.results, body_.restored}, attrs());
}

Index LoopOp::merge_steps(Index steps, std::size_t sequence, const OpsmithTensor& tensor) const {
  if (tensor.rank == 0 || !(steps == tensor.shape[0] || std::min(steps, tensor.shape[0]) < 0)) {
    op().refuse(op().entry().where, "the step input '", sequences()[sequence], "' is ",
                type_text(tensor),
                tensor.rank == 0 ? ", which has no axis for time"
                                 : cat(", but the loop has ", steps, " steps; time is axis 0"));
  }
  return std::max(steps, tensor.shape[0]);
}

void LoopOp::check_memory(std::size_t i, const OpsmithTensor& first,
                          const OpsmithTensor& next) const {
  if (may_match(first, next)) return;
  op().refuse(op().entry().where, "a memory keeps its dtype and shape, but '", memory(i),
              "' starts as ", type_text(first), " and is updated with ", type_text(next));
}

void LoopOp::check_condition(const OpsmithTensor& condition) const {
  const bool single = std::ranges::all_of(shape_of(condition), [](Index dim) { return dim == 1; });
  if (dtype_of(condition) == DType::kBool && single) return;
  op().refuse(op().entry().where, "the condition is ", type_text(condition),
              ", but must be a single bool");
}

std::unique_ptr<OperatorBase> LoopOp::clone() const { return std::make_unique<LoopOp>(*this); }

std::string LoopOp::describe(const Label& label) const {
  Names arguments;
  std::ranges::transform(body_.arguments, std::back_inserter(arguments), std::cref(label));
  std::string text = cat(heading(label), " {\n", indented(cat("takes ", join(arguments))));
  if (!body_.restored.empty()) text += indented(cat("restores ", join(body_.restored)));
  for (const OperatorPtr& op : body_.ops) text += indented(op->debug_string(label));
  return cat(text, indented(cat("gives ", join(body_.results))), "}");
}

OpsmithTensor step_type(const OpsmithTensor& sequence) {
  const Span<Index> shape(sequence.shape + 1, sequence.rank - 1);
  return {nullptr,           shape.begin(), nullptr, count_elements(shape),
          sequence.rank - 1, sequence.dtype};
}

OpsmithTensor stacked_type(Index steps, const OpsmithTensor& step, Arena& arena) {
  const std::span<Index> shape = arena.allocate<Index>(step.rank + 1);
  shape[0] = steps;
  std::copy_n(step.shape, step.rank, shape.begin() + 1);
  const Index size = count_elements(Span<Index>(shape));
  enforce(size != -1 && step.rank < OPSMITH_MAX_RANK,
          "a step output of a loop cannot be stacked to ", Span<Index>(shape));
  return {nullptr, shape.data(), nullptr, size, step.rank + 1, step.dtype};
}

bool may_match(const OpsmithTensor& a, const OpsmithTensor& b) {
  return a.dtype == b.dtype && std::ranges::equal(shape_of(a), shape_of(b), [](Index x, Index y) {
           return x == y || x == OPSMITH_UNKNOWN || y == OPSMITH_UNKNOWN;
         });
}

}  // namespace opsmith
