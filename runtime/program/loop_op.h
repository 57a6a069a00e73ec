// The operators that run a block many times: static_rnn, while_loop, and the gradient of both.
#pragma once

#include <set>

#include "program/device_memory.h"
#include "program/net_op.h"

namespace opsmith {

// A function from arguments to results, which may also use any variable from outside.
struct Body {
  Names arguments;  // One step of each of the loop's `sequences`, then each memory.
  Operators ops;
  // The next value of each memory, then each step output, then a while_loop's next condition.
  Names results;
  // Of a loop_grad: the variables of the forward body that it uses, which come from the tape.
  Names restored{};
};

// Its slots and attrs are those of its spec in opdefs/control. A memory keeps its dtype and shape.
class LoopOp final : public LeafOp {
 public:
  enum class Kind { kStaticRnn, kWhile, kGradient };

  // The attr that holds the index of the body's block, which matters only in a ProgramDesc.
  static constexpr const char* kBodyAttr = "body";

  static const Op& schema(Kind kind);
  static std::optional<Kind> kind_of(const Op& op);

  // It fills in the input `captured` from the body.
  LoopOp(Kind kind, Slots inputs, Slots outputs, Body body, AttributeMap attrs = {});

  Kind kind() const { return kind_; }
  const Body& body() const { return body_; }
  bool reverse() const { return kind_ != Kind::kWhile && attrs().get<bool>("reverse"); }

  // Empty for a while_loop.
  const Names& sequences() const;
  const Names& initial() const { return inputs("initial"); }
  const Names& captured() const { return inputs("captured"); }
  const Names& finals() const { return outputs("final"); }
  const Names& stacked() const { return outputs("stacked"); }
  // What a forward loop writes, and its gradient reads.
  const std::string& tape() const;

  // The argument and the results that stand for a memory, or for a step output.
  const std::string& memory(std::size_t i) const { return body_.arguments[sequences().size() + i]; }
  const std::string& next(std::size_t i) const { return body_.results[i]; }
  const std::string& step_output(std::size_t i) const { return body_.results[finals().size() + i]; }

  // The arguments, and all that the ops of the body write.
  Names locals() const;

  // Whether the body reads the data of a captured variable, and not only its shape.
  bool reads(const std::string& name) const { return read_.contains(name); }

  std::shared_ptr<const LoopOp> with_ops(Operators ops) const;

  // The rules on shapes, in which dims may be unknown. They throw a CheckError.
  Index merge_steps(Index steps, std::size_t sequence, const OpsmithTensor& tensor) const;
  void check_memory(std::size_t i, const OpsmithTensor& first, const OpsmithTensor& next) const;
  void check_condition(const OpsmithTensor& condition) const;

  Names updates() const override { return updates_; }
  int depth() const override { return depth_; }
  void run(Scope& scope, const DeviceContext& context) const override;
  std::unique_ptr<OperatorBase> clone() const override;

 private:
  struct Prepared;

  LoopOp(Kind kind, Prepared&& prepared, Slots&& outputs, Body&& body);
  std::string describe(const Label& label) const override;

  Kind kind_;
  Body body_;
  std::set<std::string> read_;
  Names updates_;
  int depth_;
};

// Null if it is not a loop.
inline const LoopOp* as_loop(const OperatorBase& op) { return dynamic_cast<const LoopOp*>(&op); }

inline OpsmithTensor scalar_type(int dtype) { return {nullptr, nullptr, nullptr, 1, 0, dtype}; }

// The type of one step of a sequence, and of `steps` of them together.
OpsmithTensor step_type(const OpsmithTensor& sequence);
OpsmithTensor stacked_type(Index steps, const OpsmithTensor& step, Arena& arena);

// Whether they have one dtype and rank, and no dim that is known to differ.
bool may_match(const OpsmithTensor& a, const OpsmithTensor& b);

// One run of a loop, or of those parts of it that are needed. It is the same wherever the
// variables of the body are kept.
struct LoopRun {
  // Runs the body. It may move from the arguments, and appends the results.
  using Step = std::function<void(Index iteration, std::vector<Value>& arguments,
                                  std::vector<Value>& results)>;

  // A Value with no owner must last for as long as any result or tape of the loop.
  std::vector<Value> sequences{};
  std::vector<Value> memories{};  // First the initial values, and afterwards the final ones.
  Value condition{};
  Index steps = OPSMITH_UNKNOWN;  // Given if there is a tape to follow. Afterwards, how many ran.
  // First the type of one step of each step output, which counts only if there are no steps.
  // Afterwards, all steps. An entry of this or `memories` whose dtype is kSkipped is passed over.
  std::vector<Value> stacked{};

  static constexpr int kSkipped = -1;
  static Value skipped() { return {scalar_type(kSkipped)}; }

  void run(const LoopOp& loop, const Step& step, const DeviceContext& context);
};

}  // namespace opsmith
