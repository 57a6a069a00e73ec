// The PyTorch adapter in Python, and its direct route.
//
// PyTorch's dispatcher costs several times as much as a small op. Where it would do nothing but
// reach our kernel, the direct route goes there at once. In any doubt it declines.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "core/layout.h"
#include "core/thread_pool.h"
#include "hosts/torch/boxed.h"
#include "hosts/torch/call.h"
#include "python/binding/attrs.h"
#include "python/binding/hosts.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;
using torch::shim;

// What the direct route needs from `torch`. It stays for the life of the process.
struct Torch {
  std::vector<nb::object> plain_types;
  std::vector<nb::object> dtypes;     // In the order of DType.
  std::vector<nb::object> observers;  // Each says whether some mode or transform is active.
  nb::object forward_ad;
  nb::object is_grad_enabled;
  nb::str dual_level{"_current_level"};
  nb::str requires_grad{"requires_grad"};
  nb::str is_neg{"is_neg"};

  bool is_observed() const {
    for (const nb::object& observer : observers) {
      if (nb::bool_(observer())) return true;
    }
    return nb::cast<int>(forward_ad.attr(dual_level)) >= 0;
  }

  std::optional<DType> find_dtype(nb::handle object) const {
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      if (dtypes[i].is(object)) return static_cast<DType>(i);
    }
    return std::nullopt;
  }
};

const Torch* host = nullptr;

// The arguments are those of the operator; see hosts/torch/boxed.h. An input whose data is not
// read may be a tuple that begins with its shape and its dtype.
class DirectCall {
 public:
  DirectCall(const Op& op, std::span<PyObject* const> arguments, std::uint64_t wanted)
      : op_(op), arguments_(arguments), wanted_(wanted), call_(op, arena_, wanted) {}

  // False if the call is one for the dispatcher.
  bool bind() {
    for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
      if (!bind_input(slot, arguments_[slot])) return false;
    }
    for (std::size_t i = 0; i < op_.attrs().size(); ++i) {
      nb::object value = nb::borrow(arguments_[op_.inputs().size() + i]);
      if (op_.attrs()[i].type == kOpsmithAttrDType) {
        if (const auto dtype = host->find_dtype(value)) value = nb::cast(show(*dtype));
      }
      call_.call().set_attr(i, attr_value(op_, i, value, arena_));
    }
    return true;
  }

  bool requires_grad() const { return requires_grad_; }

  nb::object run() {
    std::optional<nb::gil_scoped_release> released;
    if (call_.prepare() >= kParallelWork || op_.has_dynamic_dims()) released.emplace();
    call_.run();
    released.reset();
    if (op_.outputs().size() == 1) return output(0);
    nb::list results;
    for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) results.append(output(slot));
    return nb::tuple(results);
  }

 private:
  bool bind_input(std::size_t slot, nb::handle value) {
    if (!op_.inputs()[slot].duplicable) {
      if (value.is_none()) return op_.inputs()[slot].dispensable;
      return bind_item(slot, call_.call().add_input(slot, 1)[0], value);
    }
    if (!PyList_CheckExact(value.ptr()) && !PyTuple_CheckExact(value.ptr())) return false;
    const nb::tuple items(value);
    const auto tensors = call_.call().add_input(slot, items.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!bind_item(slot, tensors[i], items[i])) return false;
    }
    return true;
  }

  bool bind_item(std::size_t slot, OpsmithTensor& tensor, nb::handle value) {
    if (PyTuple_CheckExact(value.ptr()) && torch::takes_wanted(op_) && !op_.reads(slot, wanted_)) {
      return bind_shape(tensor, nb::borrow<nb::tuple>(value));
    }
    const auto is_type = [&](const nb::object& type) { return value.type().is(type); };
    if (std::ranges::none_of(host->plain_types, is_type)) return false;
    auto* source = sources_.emplace_back(torch::get(shim.from_python, as_void(value))).get();
    // The wrappers of transforms have no storage, and a tensor that is known to be 0 has no data.
    if (!torch::get(shim.has_storage, source) || value.attr(host->is_neg)().is(Py_True) ||
        torch::get(shim.get_const_data, source) == nullptr) {
      return false;
    }
    requires_grad_ = requires_grad_ || nb::getattr(value, host->requires_grad).is(Py_True);
    call_.bind(slot, tensor, source);
    return true;
  }

  bool bind_shape(OpsmithTensor& tensor, const nb::tuple& outline) {
    const auto dims = nb::borrow<nb::tuple>(outline[0]);
    const auto shape = arena_.allocate<Index>(dims.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!PyLong_CheckExact(dims[axis].ptr())) return false;
      shape[axis] = nb::cast<Index>(dims[axis]);
    }
    const std::optional<DType> dtype = host->find_dtype(outline[1]);
    tensor = {.data = nullptr,
              .shape = shape.data(),
              .strides = nullptr,
              .size = count_elements(shape),
              .rank = static_cast<int>(shape.size()),
              .dtype = static_cast<int>(dtype.value_or(DType::kBool))};
    return dtype.has_value();
  }

  static void* as_void(nb::handle value) { return value.ptr(); }

  nb::object output(std::size_t slot) {
    const std::size_t count = call_.call().output(slot).size();
    if (!op_.outputs()[slot].duplicable) return count == 0 ? nb::none() : next_output();
    nb::list items;
    for (std::size_t i = 0; i < count; ++i) items.append(next_output());
    return items;
  }

  nb::object next_output() {
    void* object = nullptr;
    torch::check(shim.to_python(call_.outputs()[taken_++].get(), nullptr, &object),
                 "return a tensor");
    return nb::steal(static_cast<PyObject*>(object));
  }

  const Op& op_;
  std::span<PyObject* const> arguments_;
  std::uint64_t wanted_;
  Arena arena_;
  std::vector<torch::OwnedTensor> sources_;
  torch::TorchCall call_;
  std::size_t taken_ = 0;
  bool requires_grad_ = false;
};

// The results; or NotImplemented, for a call that must go through the dispatcher; or Ellipsis, for
// one that autograd must record, and that can then come here again.
nb::object call_directly(const Op& op, const nb::tuple& given) {
  const bool takes_wanted = torch::takes_wanted(op);
  const std::span arguments(&PyTuple_GET_ITEM(given.ptr(), 0), given.size());
  // The dispatcher also counts writes to tensors, and gives a device to an op without inputs.
  if (shim.from_python == nullptr || op.mutates() || op.inputs().empty() ||
      arguments.size() != op.inputs().size() + op.attrs().size() + (takes_wanted ? 1 : 0) ||
      host->is_observed()) {
    return nb::not_implemented();
  }
  DirectCall call(op, arguments, takes_wanted ? nb::cast<Index>(nb::handle(arguments.back())) : -1);
  try {
    if (!call.bind()) return nb::not_implemented();
  } catch (const std::runtime_error&) {
    // The dispatcher may know better what to do with the argument, or what to say of it.
    return nb::not_implemented();
  }
  if (call.requires_grad() && host->is_grad_enabled().is(Py_True)) return nb::ellipsis();
  return call.run();
}

}  // namespace

void bind_torch(nb::module_& module) {
  module.def("torch_load", [](const std::string& library, std::vector<nb::object> plain_types,
                              std::vector<nb::object> dtypes, std::vector<nb::object> observers,
                              nb::object forward_ad, nb::object is_grad_enabled) {
    torch::load_shim(library.c_str());
    host = new Torch{std::move(plain_types), std::move(dtypes), std::move(observers),
                     std::move(forward_ad), std::move(is_grad_enabled)};
  });
  module.def("torch_implement", torch::implement);
  module.def("torch_rethrow", torch::rethrow_kernel_error);
  module.def("torch_call", call_directly);
}

}  // namespace opsmith::python
