// Writes the operators that a Flow calls for: the second half of Backward.
#pragma once

#include <unordered_set>

#include "program/flow.h"

namespace opsmith {

// `name`, or else the first of "name@2", "name@3", ... that is free.
template <typename Taken>
std::string first_free(const std::string& name, const Taken& taken) {
  std::string candidate = name;
  for (int number = 2; taken(candidate); ++number) candidate = cat(name, "@", number);
  return candidate;
}

class GradientWriter {
 public:
  // Common to the writer of some ops and those of the loop bodies among them.
  struct Shared {
    std::unordered_set<std::string> names;  // That they have made up.
    Dependences dependences;
  };

  GradientWriter(const Operators& ops, const BackwardRequest& request, Shared& shared);

  // Call it once, with the same ops.
  Operators reverse(const Operators& ops);

  // After that: the variable that holds the gradient of each input that has one.
  NameMap input_gradients() const;

 private:
  class LoopWriter;

  struct Gradient {
    std::string name;
    Names parts;
  };

  std::string fresh(const std::string& wanted);
  const std::string& saved(int index, bool read, const Flow::Node& node) const;
  std::string add_part(int index, Operators& after);
  Slots rerun_if_needed(const Flow::Node& node, Operators& result);
  std::string zeros_like(const std::string& name, Operators& result);
  Slots grad_inputs(const Flow::Node& node, std::uint64_t wanted, Operators& result);
  void add_grad_op(const Flow::Node& node, Operators& result);
  void add_loop_grad(const Flow::Node& node, Operators& result);

  const BackwardRequest& request_;
  Shared& shared_;
  Flow flow_;
  std::vector<Gradient> gradients_;  // By value.
  std::size_t next_;                 // The nodes before this one are still to be visited.
};

}  // namespace opsmith
