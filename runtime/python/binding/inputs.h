// Gives Python objects to the inputs of a call.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <string>
#include <vector>

#include "core/call.h"

namespace opsmith::python {

// Arrays and tensors keep their dtype. Python's own numbers, and lists of them, have none: they
// take the dtype that the op needs, if that loses nothing but precision.
class Inputs {
 public:
  Inputs(Call& call, Arena& arena) : call_(call), arena_(arena) {}

  // `object` may be null or None, for an input that is absent. It must outlive the call.
  void add(std::size_t slot, nanobind::handle object);

  // One tensor of an input that the call already has room for.
  void add_one(std::size_t slot, std::size_t item, nanobind::handle object);

  // Once all inputs are added.
  void finish() {
    if (!plain_.empty()) convert_plain();
  }

  // Whether any input was an opsmith.Tensor, so that the results should be too.
  bool any_tensor() const { return any_tensor_; }
  Index elements() const { return elements_; }

 private:
  struct Plain {
    std::size_t slot;
    OpsmithTensor* tensor;  // For now, as bool, int64 or float64.
  };

  void add_number(std::size_t slot, OpsmithTensor& tensor, nanobind::handle object);
  DType dtype_for(const Plain& plain) const;
  void convert_plain();

  Call& call_;
  Arena& arena_;
  std::vector<nanobind::object> held_;
  std::vector<Plain> plain_;
  bool any_tensor_ = false;
  Index elements_ = 0;
};

// The Python type of opsmith.Tensor.
inline PyTypeObject* tensor_type = nullptr;

// Makes the random ops' default (seed, counter) repeatable.
void set_seed(Index seed);
std::array<Index, 2> next_random_state();

// Gives a dense tensor of bool, int64 or float64 the dtype `target`. If a value would lose more
// than precision, it returns the reason, such as "holds the float 1.5, but needs int64".
std::string convert_numbers(OpsmithTensor& tensor, DType target, Arena& arena);

}  // namespace opsmith::python
