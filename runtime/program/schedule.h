// The part of a program that one kind of run needs.
#pragma once

#include "program/program.h"

namespace opsmith {

enum class Need : char { kNothing, kShape, kData };

struct Schedule {
  // One tensor of an op's input or output.
  struct Operand {
    int slot;
    int item;
    int variable;  // Its index in the program.
    bool read;     // Of an input: whether the op reads its data.
  };

  struct Node {
    const OperatorWithKernel* op;
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;  // Those that have names.
    bool runs = false;             // If not, only the shapes of its outputs are needed.
  };

  std::vector<Node> nodes;
  std::vector<Need> needs;  // By variable.
};

// The ops that the fetches need, and those that update a variable marked in `lasting`.
Schedule prune(const Program& program, std::span<const int> fetches,
               const std::vector<bool>& lasting);

}  // namespace opsmith
