// Finds where gradients flow in a list of ops: the first half of Backward.
#pragma once

#include <unordered_map>

#include "program/backward.h"
#include "program/loop_op.h"

namespace opsmith {

// For each memory of a loop and then each step output: whether it is computed from each input,
// over any number of steps. The inputs are the sequences, the initial values and the captured ones.
using Dependence = std::vector<std::vector<bool>>;
// Each loop's is found once, however deep it lies.
using Dependences = std::unordered_map<const LoopOp*, Dependence>;

// It follows values, not names, since an op may overwrite or update a variable.
class Flow {
 public:
  static constexpr int kNoValue = -1;
  using Values = std::vector<int>;

  // What one variable holds between two writes.
  struct Value {
    const std::string* name;
    bool blocked = false;  // No gradient passes through it.
    bool reaches = false;  // An output is computed from it, and not through an update in place.
    bool varies = false;   // It is, or is computed from, one of the inputs asked for.
    int parts = 0;         // How many terms its gradient is the sum of.
    const LeafOp* overwriter = nullptr;
    bool keeps_shape = true;  // All later writes to the variable are updates in place.
    int previous = kNoValue;
  };

  struct Node {
    const LeafOp* op;
    std::vector<Values> inputs{};  // By slot, as are the next two.
    std::vector<Values> outputs{};
    // Whether each input needs its gradient. It is empty if none does.
    std::vector<std::vector<bool>> wanted{};
    Values updates{};                        // The new values of the mutated inputs.
    const Dependence* dependence = nullptr;  // Of a forward loop.

    const Values& input(std::string_view slot) const { return inputs[op->op().input_index(slot)]; }
    const Values& output(std::string_view slot) const {
      return outputs[op->op().output_index(slot)];
    }
  };

  // One tensor of an input.
  struct Position {
    std::size_t slot;
    std::size_t item;
  };

  // The inputs of a loop, in the order of a Dependence.
  static std::vector<Position> loop_inputs(const LoopOp& loop);
  // The values of its memories and step outputs, likewise.
  static Values loop_outputs(const Node& node);

  // Throws a CheckError if a derivative that the request needs does not exist.
  Flow(const Operators& ops, const BackwardRequest& request, Dependences& dependences);

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& values() const { return values_; }

  bool uses(const std::string& name) const { return current_.contains(name); }
  // The last value of a variable.
  int last(const std::string& name) const { return current_.at(name); }
  // The value of each of the request's inputs that its gradient is taken at.
  const Values& sources() const { return sources_; }

 private:
  int read(const std::string& name);
  int write(const std::string& name, const LeafOp& op, bool in_place);
  void add_node(const LeafOp& op);
  const Dependence& dependence_of(const LoopOp& loop);
  bool first_value_reaches(const std::string& name) const;
  void mark_reaching();
  int find_source(const std::string& name);
  void mark_varying();
  void count_parts(Node& node);
  [[noreturn]] void refuse_update(const Node& node, int update, const char* when) const;
  void check_loop_updates(const Node& node) const;
  void check_derivative(const Node& node, std::size_t slot, int value) const;

  // Calls visit(slot, item, value) for each input that passes a gradient from these outputs.
  template <typename Visit>
  void each_input(const Node& node, std::uint64_t outputs, const Visit& visit) const;

  // The same, from the outputs for whose values `test` holds.
  template <typename Test, typename Visit>
  void each_source(const Node& node, const Test& test, const Visit& visit) const;

  // The bits of the outputs that have a value for which `test` holds.
  template <typename Test>
  std::uint64_t outputs_where(const Node& node, const Test& test) const;

  const BackwardRequest& request_;
  Dependences& dependences_;
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::unordered_map<std::string_view, int> current_;
  Values sources_;
};

}  // namespace opsmith
