// A list of operators, and the typed variables that they use.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "program/loop_op.h"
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

  // The operators, with each closed block as a NetOp. Those of an open loop are among the rest.
  Operators ops() const;

  // Refuses a variable that the next op could not read: a tape, or one local to a closed loop.
  void check_visible(const VarInfo& info) const;

  // Refuses to go on with being `done`, such as "cloned", while a loop is open.
  void check_no_open_loop(std::string_view done) const;

  // "prefix_N", which no variable is called.
  std::string unique_name(std::string_view prefix) const;

  // Each level of its LoD is a data variable too, "name@LOD0" and so on. A LoDTensor feeds them
  // all.
  const VarInfo& add_data(std::string name, DType dtype, std::vector<Index> shape,
                          int lod_level = 0);
  const VarInfo& add_constant(const OpsmithTensor& value);
  const VarInfo& add_random_state(std::optional<Index> seed = {});

  // Adds a parameter or a state, and gives `initializer` its seed. A shared one that exists is
  // returned as it is; a private one is renamed if its name is taken.
  const VarInfo& add_persistent(VarInfo info, Initializer initializer);

  void set_stop_gradient(std::string_view name, bool stop);
  // `of` is the variable that it is the gradient of, whose LoD it gets; or empty.
  void mark_gradient(std::string_view name, std::string_view of = {});

  // Adds an operator, a net or a loop, whose outputs become new variables.
  void append(const OperatorPtr& op);

  // The same, with made-up names for the outputs. A random input that is left out gets a new state,
  // and offsets that are left out come from the LoD.
  const OperatorBase& append(const Op& op, Slots inputs, const AttributeMap& attrs = {});

  // What is appended between the two becomes one NetOp.
  void open_block();
  void close_block();

  // What is appended after `open_loop` is the body of a loop, until one of the last three.
  void open_loop();
  // These return a variable of the body: one index of the first axis of `sequence`, or a value that
  // is carried from step to step. What they are given must have been made before the loop.
  const VarInfo& add_step_input(std::string_view sequence);
  const VarInfo& add_memory(std::string_view initial);
  void update_memory(std::string_view memory, std::string_view value);
  void add_step_output(std::string_view value);
  // Has `change` append before the innermost open loop, instead of inside it.
  void before_loop(const std::function<void()>& change);
  // The loop's `finals()` begin with those of the memories, in order. After an error it stays open.
  const LoopOp& close_static_rnn(bool reverse = false);
  const LoopOp& close_while(std::string_view first_condition, std::string_view next_condition);
  // Takes out all that was added since `open_loop`.
  void cancel_loop();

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
  // How much there was at some time.
  struct Mark {
    std::size_t variables;
    std::size_t depth;
    std::size_t ops;  // Of the innermost block.
    std::size_t bodies;
    std::uint64_t seed;
  };

  struct OpenLoop {
    struct Link {
      std::string outer;
      std::string argument;
      std::string next{};  // Of a memory.
    };

    Mark before;
    int body;
    std::vector<Link> sequences{};
    std::vector<Link> memories{};
    std::vector<Link> seeds{};  // Memories that give each step other random numbers.
    Names step_outputs{};
  };

  Mark mark() const;
  void roll_back(const Mark& mark);
  const VarInfo& declare(VarInfo info);
  const VarInfo& declare_temporary(std::string name, const OpsmithTensor& type, int body);
  void declare_outputs(const LeafOp& op);
  void declare_results(const OperatorWithKernel& op);
  int current_body() const { return bodies_.empty() ? 0 : bodies_.back(); }
  Lookup lookup() const;
  Index next_seed();

  // In program_lod.cc.
  void fill_offsets(const Op& op, Slots& inputs) const;
  void pass_lod(const OperatorWithKernel& op);
  void restore_lod(VarInfo& info, const Names& lod);

  // In program_loops.cc.
  OpenLoop& innermost_loop();
  const VarInfo& outer_variable(std::string_view name);
  const VarInfo& declare_argument(std::string name, const VarInfo& outer, bool is_step, int body);
  std::string seed_for_step(std::string state);
  const LoopOp& close_loop(LoopOp::Kind kind, Slots inputs, std::string_view next_condition,
                           const AttributeMap& attrs);
  void declare_loop(const LoopOp& loop);
  void declare_loop_outputs(const LoopOp& loop, int body);

  std::uint64_t id_;
  std::uint64_t version_ = 0;
  std::uint64_t seed_;
  std::deque<VarInfo> variables_;
  std::unordered_map<std::string_view, int> indices_;  // The keys point into `variables_`.
  std::vector<Operators> blocks_{1};                   // The open ones, outermost first.
  std::vector<OpenLoop> loops_;                        // Likewise.
  std::vector<int> bodies_;  // Those whose variables are visible. New ones go to the last.
  int body_count_ = 0;
};

}  // namespace opsmith
