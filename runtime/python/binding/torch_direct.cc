#include "python/binding/torch_direct.h"

#include <algorithm>
#include <optional>

#include "core/layout.h"
#include "core/thread_pool.h"
#include "hosts/torch/call.h"
#include "python/binding/attrs.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;
using torch::shim;

const TorchModule* host = nullptr;

bool is_observed() {
  static const nb::handle kDualLevel = interned("_current_level");
  const auto holds = [](const nb::object& observer) { return bool(nb::bool_(observer())); };
  return std::ranges::any_of(host->observers, holds) ||
         nb::cast<int>(host->forward_ad.attr(kDualLevel)) >= 0;
}

std::optional<DType> find_dtype(nb::handle object) {
  for (std::size_t i = 0; i < host->dtypes.size(); ++i) {
    if (host->dtypes[i].is(object)) return static_cast<DType>(i);
  }
  return std::nullopt;
}

bool is_negated(nb::handle object, torch::AtenTensor* tensor) {
  return shim.is_neg != nullptr ? torch::get(shim.is_neg, tensor)
                                : object.attr("is_neg")().is(Py_True);
}

// Whether an attr's value is made only of Python's own numbers and strings.
bool is_plain(nb::handle value) {
  PyObject* raw = value.ptr();
  if (PyTuple_Check(raw) || PyList_Check(raw)) {
    return std::all_of(value.begin(), value.end(), is_plain);
  }
  return PyFloat_Check(raw) || PyLong_Check(raw) || PyUnicode_Check(raw) || raw == Py_None;
}

class DirectCall {
 public:
  DirectCall(const Op& op, std::span<PyObject* const> arguments, std::uint64_t wanted)
      : op_(op), arguments_(arguments), wanted_(wanted), call_(op, arena_, wanted) {
    sources_.reserve(op.inputs().size());
  }

  // False if the call is one for the dispatcher.
  bool bind() {
    for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
      if (!bind_input(slot, arguments_[slot])) return false;
    }
    for (std::size_t i = 0; i < op_.attrs().size(); ++i) {
      nb::object value = nb::borrow(arguments_[op_.inputs().size() + i]);
      if (op_.attrs()[i].type == kOpsmithAttrDType) {
        if (const auto dtype = find_dtype(value))
          value = nb::str(kDTypeNames[static_cast<int>(*dtype)]);
      }
      if (!is_plain(value)) return false;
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
    Items results(op_.outputs().size());
    for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) results.add(output(slot));
    return results.tuple();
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
    static const nb::handle kRequiresGrad = interned("requires_grad");
    if (PyTuple_CheckExact(value.ptr()) && torch::takes_wanted(op_) && !op_.reads(slot, wanted_)) {
      return bind_shape(tensor, nb::borrow<nb::tuple>(value));
    }
    const auto is_type = [&](const nb::object& type) { return value.type().is(type); };
    if (std::ranges::none_of(host->plain_types, is_type)) return false;
    auto* source =
        sources_.emplace_back(torch::get(shim.from_python, static_cast<void*>(value.ptr()))).get();
    // The wrappers of transforms have no storage, and a tensor that is known to be 0 has no data.
    if (!torch::get(shim.has_storage, source) || is_negated(value, source) ||
        torch::get(shim.get_const_data, source) == nullptr) {
      return false;
    }
    requires_grad_ = requires_grad_ || nb::getattr(value, kRequiresGrad).is(Py_True);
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
    const std::optional<DType> dtype = find_dtype(outline[1]);
    tensor = {.data = nullptr,
              .shape = shape.data(),
              .strides = nullptr,
              .size = count_elements(shape),
              .rank = static_cast<int>(shape.size()),
              .dtype = static_cast<int>(dtype.value_or(DType::kBool))};
    return dtype.has_value();
  }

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

}  // namespace

void set_torch_module(TorchModule module) { host = new TorchModule(std::move(module)); }

DirectResult call_directly(const Op& op, const nb::tuple& arguments) {
  const bool takes_wanted = torch::takes_wanted(op);
  const std::span given(&PyTuple_GET_ITEM(arguments.ptr(), 0), arguments.size());
  // The dispatcher also counts writes to tensors, and gives a device to an op without inputs.
  if (shim.from_python == nullptr || op.mutates() || op.inputs().empty() ||
      given.size() != op.inputs().size() + op.attrs().size() + (takes_wanted ? 1 : 0) ||
      is_observed()) {
    return {};
  }
  DirectCall call(op, given, takes_wanted ? nb::cast<Index>(nb::handle(given.back())) : -1);
  try {
    if (!call.bind()) return {};
  } catch (const std::runtime_error&) {
    // The dispatcher may know better what to do with the argument, or what to say of it.
    return {};
  }
  return {call.run(), call.requires_grad() && host->is_grad_enabled().is(Py_True)};
}

}  // namespace opsmith::python
