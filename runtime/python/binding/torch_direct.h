// The direct route of `lib.torch.<op>`.
//
// PyTorch's dispatcher costs several times as much as a small op. Where it would do nothing but
// reach our kernel, the direct route goes there at once. In any doubt it declines.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "core/op.h"

namespace opsmith::python {

// What the direct route needs from `torch`.
struct TorchModule {
  std::vector<nanobind::object> plain_types;
  std::vector<nanobind::object> dtypes;     // In the order of DType.
  std::vector<nanobind::object> observers;  // Each says whether some mode or transform is active.
  nanobind::object forward_ad;
  nanobind::object is_grad_enabled;
};

void set_torch_module(TorchModule module);

struct DirectResult {
  nanobind::object value;  // As the operator would return it; null if the call is declined.
  bool needs_gradient = false;
};

// The arguments are those of the operator; see hosts/torch/boxed.h. An input of a grad op whose
// data is not read may be an outline: a tuple of its shape and its dtype.
DirectResult call_directly(const Op& op, const nanobind::tuple& arguments);

// A tuple that is filled in order.
class Items {
 public:
  explicit Items(std::size_t count)
      : tuple_(nanobind::steal<nanobind::tuple>(PyTuple_New(Py_ssize_t(count)))) {
    if (!tuple_.is_valid()) throw nanobind::python_error();
  }

  void add(nanobind::handle item) { PyTuple_SET_ITEM(tuple_.ptr(), next_++, item.inc_ref().ptr()); }
  const nanobind::tuple& tuple() const { return tuple_; }

 private:
  nanobind::tuple tuple_;
  Py_ssize_t next_ = 0;
};

// Attributes are found fastest by such a name. It stays for the life of the process.
inline nanobind::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

}  // namespace opsmith::python
