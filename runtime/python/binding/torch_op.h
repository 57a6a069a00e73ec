// An op as PyTorch's autograd knows it: the forward and backward of its autograd function.
//
// Both routes use them. They are in C++ since in Python they would be most of a small op's time.
#pragma once

#include <nanobind/nanobind.h>

#include "core/op.h"

namespace opsmith::python {

// Arguments and results are those of the operator; see hosts/torch/boxed.h.
class TorchOp {
 public:
  // `dispatch(arguments)` takes the calls that the direct route declines.
  TorchOp(const Op& op, nanobind::object dispatch, TorchOp* grad);

  // The `apply` of the autograd function.
  void set_apply(nanobind::object apply) { apply_ = std::move(apply); }

  // Whether no output has a gradient.
  bool is_constant() const { return is_constant_; }

  nanobind::object call(const nanobind::tuple& arguments) const;

  // `run(arguments)`, as a node of autograd's graph.
  nanobind::object record(nanobind::handle run, const nanobind::tuple& arguments) const;

  // Autograd looks into no lists, so the inputs and outputs of these two are flat.
  nanobind::object forward(nanobind::handle ctx, const nanobind::capsule& pending,
                           const nanobind::args& inputs) const;
  nanobind::tuple backward(nanobind::handle ctx, const nanobind::args& gradients) const;

 private:
  struct Pending;

  nanobind::object apply(Pending& pending) const;
  nanobind::handle output_of(nanobind::handle result, std::size_t slot) const;
  std::uint64_t inputs_to_keep(std::uint64_t wanted) const;
  nanobind::object save(nanobind::handle ctx, const Pending& pending, std::uint64_t wanted) const;
  [[noreturn]] void refuse_gradient(std::size_t input) const;

  const Op& op_;
  nanobind::object dispatch_;
  nanobind::object apply_;
  const TorchOp* grad_;
  const TorchOp* forward_ = nullptr;
  bool is_constant_;
  bool has_list_output_;
  bool has_lone_gradient_;
};

}  // namespace opsmith::python
