// A list of operators, and the typed variables that they use.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "program/net_op.h"
#include "program/var_info.h"

namespace opsmith {

// Each op is checked as it is added, and a change that fails leaves the program as it was. A
// variable is written by one op, though others may then update it in place. Any number of threads
// may read a program, but one that changes it must be alone.
class Program {
 public:
  // The seeds of its initializers and random ops all follow from `seed`.
  explicit Program(std::uint64_t seed = 0);

  // Rebuilds a program from its parts. The temporaries that no op writes are left out.
  Program(std::uint64_t seed, const std::deque<VarInfo>& variables, const Operators& ops);

  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

  // Differs between any two programs, even of different processes.
  std::uint64_t id() const { return id_; }
  // Rises with each change that could alter a run.
  std::uint64_t version() const { return version_; }
  // A program made with this seed draws the same seeds as this one will.
  std::uint64_t seed() const { return seed_; }

  const std::deque<VarInfo>& variables() const { return variables_; }
  std::optional<int> find(std::string_view name) const;
  // These refuse an unknown name, and suggest the nearest.
  int index(std::string_view name) const;
  const VarInfo& variable(std::string_view name) const { return variables_[index(name)]; }

  // The operators, with each closed block as a NetOp.
  Operators ops() const;

  // "prefix_N", which no variable is called.
  std::string unique_name(std::string_view prefix) const;

  const VarInfo& add_data(std::string name, DType dtype, std::vector<Index> shape);
  const VarInfo& add_constant(const OpsmithTensor& value);
  const VarInfo& add_random_state(std::optional<Index> seed = {});

  // Adds a parameter or a state, and gives `initializer` its seed. A shared one that exists is
  // returned as it is; a private one is renamed if its name is taken.
  const VarInfo& add_persistent(VarInfo info, Initializer initializer);

  void set_stop_gradient(std::string_view name, bool stop);
  void mark_gradient(std::string_view name);

  // Adds an operator or a net, whose outputs become new variables.
  void append(const OperatorPtr& op);

  // The same, with made-up names for the outputs and a new state for each random input left out.
  const OperatorBase& append(const Op& op, Slots inputs, const AttributeMap& attrs = {});

  // What is appended between the two becomes one NetOp.
  void open_block();
  void close_block();

  // If `change` throws, what it added is taken out again.
  void atomically(const std::function<void()>& change);

  // It shares this program's persistent variables. One for inference lacks the ops of Backward, the
  // ops that only update persistent variables, and all that depends on those; and each attr
  // named `training` is false in it.
  Program clone(bool for_inference = false) const;

  // A clone with only the ops and variables that `fetch` needs.
  Program pruned(const Names& fetch) const;

  std::string debug_string() const;

 private:
  const VarInfo& declare(VarInfo info);
  void declare_outputs(const OperatorWithKernel& op);
  Lookup lookup() const;
  Index next_seed();

  std::uint64_t id_;
  std::uint64_t version_ = 0;
  std::uint64_t seed_;
  std::deque<VarInfo> variables_;
  std::unordered_map<std::string_view, int> indices_;  // The keys point into `variables_`.
  std::vector<Operators> blocks_{1};                   // The open ones, outermost first.
};

}  // namespace opsmith
