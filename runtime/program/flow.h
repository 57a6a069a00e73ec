// Finds where gradients flow in a list of ops: the first half of Backward.
#pragma once

#include <unordered_map>

#include "program/backward.h"

namespace opsmith {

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
    const OperatorWithKernel* overwriter = nullptr;
    bool keeps_shape = true;  // All later writes to the variable are updates in place.
    int previous = kNoValue;
  };

  struct Node {
    const OperatorWithKernel* op;
    std::vector<Values> inputs{};  // By slot, as are the next two.
    std::vector<Values> outputs{};
    // Whether each input needs its gradient. It is empty if none does.
    std::vector<std::vector<bool>> wanted{};
    Values updates{};  // The new values of the mutated inputs.
  };

  // Throws a CheckError if a derivative that the request needs does not exist.
  Flow(const Operators& ops, const BackwardRequest& request);

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& values() const { return values_; }

  bool uses(const std::string& name) const { return current_.contains(name); }
  // The last value of a variable.
  int last(const std::string& name) const { return current_.at(name); }
  // The value of each of the request's inputs that its gradient is taken at.
  const Values& sources() const { return sources_; }

 private:
  int read(const std::string& name);
  int write(const std::string& name, const OperatorWithKernel& op, bool in_place);
  void add_node(const OperatorWithKernel& op);
  void mark_reaching();
  int find_source(const std::string& name);
  void mark_varying();
  void count_parts(Node& node);
  void check_derivative(const Node& node, std::size_t slot, int value) const;

  // Calls visit(slot, item, value) for each input that passes a gradient from these outputs.
  template <typename Visit>
  void each_input(const Node& node, std::uint64_t outputs, const Visit& visit) const;

  // The bits of the outputs that have a value for which `test` holds.
  template <typename Test>
  std::uint64_t outputs_where(const Node& node, const Test& test) const;

  const BackwardRequest& request_;
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::unordered_map<std::string_view, int> current_;
  Values sources_;
};

}  // namespace opsmith
