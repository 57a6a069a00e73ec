// Gives Python objects to the inputs of a call.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <forward_list>
#include <string>
#include <vector>

#include "core/call.h"
#include "core/tensor.h"

namespace opsmith::python {

// The Python type of opsmith.Tensor.
inline PyTypeObject* tensor_type = nullptr;

// Arrays and tensors keep their dtype. Python's own numbers, and lists of them, have none: they
// take the dtype that the op needs, if that loses nothing but precision.
class Inputs {
 public:
  Inputs(Call& call, Arena& arena) : call_(call), arena_(arena) {}

  // `object` may be null or None, for an input that is absent. It must outlive the call.
  void add(std::size_t slot, nanobind::handle object) {
    if (!object || object.is_none() || call_.op().inputs()[slot].duplicable ||
        call_.op().inputs()[slot].random) {
      return add_special(slot, object);
    }
    add_one(slot, call_.add_input(slot, 1)[0], object);
  }

  // One tensor of an input that the call already has room for.
  void add_one(std::size_t slot, OpsmithTensor& tensor, nanobind::handle object) {
    if (!Py_IS_TYPE(object.ptr(), tensor_type) || !nanobind::inst_ready(object)) {
      return add_array(slot, tensor, object);
    }
    add_tensor(slot, tensor, *nanobind::inst_ptr<Tensor>(object));
  }

  // Once all inputs are added.
  void finish() {
    if (!plain_.empty()) convert_plain();
  }

  // Whether any input was an opsmith.Tensor or on a GPU, so that the results should be Tensors.
  bool any_tensor() const { return any_tensor_; }
  Index elements() const { return elements_; }

 private:
  struct Plain {
    std::size_t slot;
    OpsmithTensor* tensor;  // For now, as bool, int64 or float64.
  };

  void add_tensor(std::size_t slot, OpsmithTensor& tensor, const Tensor& source) {
    if (source.read_only() && call_.op().inputs()[slot].mutated) call_.refuse_read_only(slot);
    tensor = source.view();
    if (source.usage() != nullptr) call_.set_resident(tensor, *source.usage());
    any_tensor_ = true;
    elements_ += tensor.size;
  }

  // The object as a tensor that lasts for the call, or null unless it is on a GPU.
  [[gnu::noinline]] const Tensor* borrow(nanobind::handle object, bool written);
  // An absent input, a list, or a seed.
  void add_special(std::size_t slot, nanobind::handle object);
  void add_array(std::size_t slot, OpsmithTensor& tensor, nanobind::handle object);
  void add_number(std::size_t slot, OpsmithTensor& tensor, nanobind::handle object);
  DType dtype_for(const Plain& plain) const;
  void convert_plain();

  Call& call_;
  Arena& arena_;
  std::vector<nanobind::object> held_;
  std::forward_list<Tensor> borrowed_;
  std::vector<Plain> plain_;
  bool any_tensor_ = false;
  Index elements_ = 0;
};

// Makes the random ops' default (seed, counter) repeatable.
void set_seed(Index seed);
std::array<Index, 2> next_random_state();

// Gives a dense tensor of bool, int64 or float64 the dtype `target`. If a value would lose more
// than precision, it returns the reason, such as "holds the float 1.5, but needs int64".
std::string convert_numbers(OpsmithTensor& tensor, DType target, Arena& arena);

}  // namespace opsmith::python
