// One custom call in a compiled XLA program.
//
// Its attributes name everything, so that an exported program runs in another process, and after
// a change to the op that breaks nothing. opsmith/hosts/jax/_lowering.py writes them:
//
//   op, version   "library.name", and the version of its spec
//   built_as      the same, unless the process had renamed a library that it loaded twice
//   one_of_many   whether other devices run the program too
//   attrs         a dictionary, in which a list is a dictionary too, and None is an array
//   operands      a list of {slot, shape_only, loops}
//   results       a list of {slot, item, narrowed}; the slot of a mutable input gives its new value
//   depth         how many leading dims of the results are looped over, with one run of the op each
//
// Bit d of an operand's `loops` is set if it has the loop's dim d. One that is `shape_only` has a
// last dim of 0 after its real ones, and so takes no memory.
#pragma once

#include <vector>

#include "core/call.h"
#include "hosts/jax/xla.h"

namespace opsmith::xla {

// Made once, when the program is compiled or loaded. Any number of threads may then run it.
class Site {
 public:
  explicit Site(const Dictionary& attributes);

  void run(const Frame& frame, const DeviceContext& context) const;

  bool is_one_of_many() const { return one_of_many_; }

 private:
  struct Operand {
    int slot;
    int item;
    bool shape_only;
    std::uint64_t loops;
  };
  struct Result {
    int slot;
    int item;
    int operand;    // The mutable one whose new value this is, or -1 for an output.
    bool narrowed;  // It is int64, and the program goes on with it as int32.
  };

  void add_operand(const Dictionary& entry);
  void add_result(const Dictionary& entry);
  void bind_inputs(Call& call, const Frame& frame) const;
  void check_outputs(Call& call, const Frame& frame) const;
  void point_at(Call& call, const Frame& frame, Index step) const;
  void run_steps(const Frame& frame, const DeviceContext& context, Index begin, Index end) const;
  void run_loop(const Frame& frame, const DeviceContext& context) const;
  void check_narrowed(const Frame& frame, const DeviceContext& context) const;
  [[noreturn]] void refuse_mismatch() const;

  const Op& op_;
  Arena arena_;
  std::vector<OpsmithValue> attrs_;  // In the form that kernels take.
  std::vector<Operand> operands_;
  std::vector<int> counts_;  // Of the operands of each input.
  std::vector<Result> results_;
  std::uint64_t wanted_ = 0;  // A bit for each output that has a result.
  int depth_;
  bool one_of_many_;
};

}  // namespace opsmith::xla
