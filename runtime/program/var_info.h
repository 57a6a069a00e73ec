// What a program knows of one of its variables.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/attribute.h"
#include "core/op.h"
#include "core/tensor.h"

namespace opsmith {

// In the order of VarDesc.Kind.
enum class VarKind {
  kTemporary,  // The output of an op, or an argument of a loop's body.
  kData,       // Fed to each run.
  kConstant,
  kParameter,  // This and the rest persist in the executor from one run to the next.
  kState,
  kRandom,  // A (seed, counter) whose counter advances with each run that uses it.
};

// Where a first value comes from: a tensor, or else an op with one output and no input but a seed.
struct Initializer {
  Tensor value{};
  const Op* op = nullptr;
  AttributeMap attrs{};
  Index seed = 0;
};

struct VarInfo {
  std::string name;
  VarKind kind = VarKind::kTemporary;
  DType dtype = DType::kFloat32;
  std::vector<Index> shape{};  // Dims may be OPSMITH_UNKNOWN.
  // Of a constant or persistent variable. That of a loaded model has none.
  std::shared_ptr<const Initializer> initializer{};
  bool stop_gradient = false;
  bool is_gradient = false;  // Made by Backward.
  // Whether every program on an executor means the same persistent variable by this name. If not,
  // only the program that made it and the clones of that program do.
  bool shared = false;
  std::uint64_t origin = 0;  // The id of the program that made it.
  // The int64 variables that hold its sequence offsets, outermost first.
  std::vector<std::string> lod{};
  int body = 0;     // The number of the loop body that it is local to; 0 if it is in none.
  int records = 0;  // Of a tape: the number of the body that it records.

  bool persistent() const { return kind >= VarKind::kParameter; }

  // Its dtype and shape, with no data.
  OpsmithTensor view() const;

  // Such as "float32[?, 3]".
  std::string type_text() const;

  // Refuses a tensor whose dtype or shape does not fit. `what` says where that came from.
  void check_fits(const OpsmithTensor& tensor, std::string_view what) const;

  // Refuses a declaration that is not whole, or whose initializer does not fit.
  void check() const;

  // A new tensor from the initializer.
  Tensor first_value() const;

  // " = 0.5" or " = op(...)"; nothing where there is no first value, or it is a whole array.
  std::string first_value_text() const;
};

std::string_view kind_name(VarKind kind);

// Uninitialised, on the host, and with no memory to spare, since it will live long.
Tensor lasting_tensor(const OpsmithTensor& type);
Tensor lasting_copy(const OpsmithTensor& value);

// The value of a random input whose counter is 0.
Tensor random_state(Index seed);

}  // namespace opsmith
