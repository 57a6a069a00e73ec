#include "python/binding/function.h"

#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "core/eager.h"
#include "core/thread_pool.h"
#include "python/binding/attrs.h"
#include "python/binding/dlpack.h"
#include "python/binding/errors.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

// Where each argument goes: the inputs, then the attrs, then `out` and `device`.
class Signature {
 public:
  static constexpr std::size_t kMostArguments = 256;
  using Given = std::array<PyObject*, kMostArguments>;

  explicit Signature(const Op& op) : op_(op) {
    for (const OpsmithTensorInfo& input : op.inputs()) add(input.name, !input.random);
    for (const OpsmithAttrInfo& attr : op.attrs()) add(attr.name, true);
    for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
      if (!op.outputs()[slot].intermediate) visible_.push_back(slot);
    }
    add(visible_.empty() ? "" : "out", false);
    add(std::ranges::all_of(op.inputs(), &OpsmithTensorInfo::random) ? "device" : "", false);
  }

  const Op& op() const { return op_; }
  const std::vector<std::size_t>& visible() const { return visible_; }
  std::size_t out() const { return names_.size() - 2; }
  std::size_t device() const { return names_.size() - 1; }

  void bind(PyObject* const* arguments, std::size_t count, PyObject* keywords, Given& given) const {
    for (std::size_t i = 0; i < names_.size(); ++i) given[i] = nullptr;
    if (count > positional_.size()) {
      refuse("takes at most ", positional_.size(), " positional arguments, but got ", count);
    }
    for (std::size_t i = 0; i < count; ++i) given[positional_[i]] = arguments[i];
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      const std::size_t index = find(PyTuple_GET_ITEM(keywords, i));
      if (given[index] != nullptr) refuse("got two values for ", names_[index].c_str());
      given[index] = arguments[count + i];
    }
    for (std::size_t slot = 0; slot < op_.inputs().size(); ++slot) {
      const OpsmithTensorInfo& input = op_.inputs()[slot];
      if (given[slot] == nullptr && !input.dispensable && !input.random)
        refuse("the input ", input.name, " is missing");
    }
    for (std::size_t i = 0; i < op_.attrs().size(); ++i) {
      const OpsmithAttrInfo& attr = op_.attrs()[i];
      if (given[op_.inputs().size() + i] == nullptr && !attr.has_default)
        refuse("the attr ", attr.name, " is missing");
    }
  }

 private:
  void add(const char* name, bool positional) {
    if (positional) positional_.push_back(names_.size());
    names_.push_back(nb::steal<nb::str>(PyUnicode_InternFromString(name)));
  }

  std::size_t find(nb::handle keyword) const {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (names_[i].is(keyword)) return i;
    }
    std::vector<std::string> known;
    for (const nb::str& name : names_) {
      if (name.equal(keyword) && nb::len(name) != 0) return known.size();
      known.emplace_back(name.c_str());
    }
    const std::string name = nb::str(keyword).c_str();
    refuse("there is no argument named '", name, "'", suggest(name, known));
  }

  template <typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... message) const {
    throw SignatureError(cat(op_.name(), ": ", message..., "  [", op_.entry().where, "]"));
  }

  const Op& op_;
  std::vector<nb::str> names_;
  std::vector<std::size_t> positional_;
  std::vector<std::size_t> visible_;
};

struct Function {
  PyObject base;
  vectorcallfunc call;
  PyObject* dict;
  Signature* signature;
};

PyTypeObject* function_type = nullptr;

// One call from Python, from its arguments to its results.
class PythonCall {
 public:
  PythonCall(const Signature& signature, PyObject* const* arguments, std::size_t count,
             PyObject* keywords)
      : signature_(signature), op_(signature.op()), call_(op_, arena_), inputs_(call_, arena_) {
    signature.bind(arguments, count, keywords, given_);
    const std::size_t input_count = op_.inputs().size();
    for (std::size_t slot = 0; slot < input_count; ++slot) inputs_.add(slot, given_[slot]);
    for (std::size_t i = 0; i < op_.attrs().size(); ++i) {
      if (PyObject* value = given_[input_count + i])
        call_.set_attr(i, attr_value(op_, i, value, arena_));
    }
    inputs_.finish();
    if (PyObject* device = given_[signature.device()])
      requested_ = DeviceContext(call_.parse_place(nb::str(nb::handle(device)).c_str()));
  }

  nb::object run() {
    call_.infer();
    const nb::handle out = given_[signature_.out()] == Py_None ? nullptr : given_[signature_.out()];
    const std::vector<std::size_t>& visible = signature_.visible();
    if (op_.has_dynamic_dims()) return run_dynamic(out);
    if (const int viewed = call_.viewed_input(); viewed >= 0 && !out) {
      if (nb::object view = share(viewed)) return view;
    }
    const DeviceContext& context = placement_.emplace(call_, requested_).context();
    nb::object result = nb::none();
    if (visible.size() == 1) {
      result = output(visible[0], out);
    } else if (!visible.empty()) {
      const nb::tuple targets = out ? sequence(out, visible.size(), "out=") : nb::tuple();
      nb::list results;
      for (std::size_t i = 0; i < visible.size(); ++i) {
        results.append(
            output(visible[i], out && !targets[i].is_none() ? targets[i] : nb::handle()));
      }
      result = nb::tuple(results);
    }
    std::vector<Tensors> hidden;
    for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
      if (op_.outputs()[slot].intermediate) hidden.push_back(allocate_output(call_, slot, context));
    }
    std::optional<nb::gil_scoped_release> released;
    if (inputs_.elements() + elements_ >= kParallelWork) released.emplace();
    call_.run(context);
    released.reset();
    return result;
  }

  nb::tuple vjp(const nb::tuple& given) {
    if (given.size() != signature_.visible().size()) {
      op_.refuse(op_.entry().where, "has ", signature_.visible().size(), " outputs, but got ",
                 given.size(), " gradients");
    }
    call_.infer();
    std::vector<Tensors> output_grads(op_.outputs().size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const std::size_t slot = signature_.visible()[i];
      const auto outputs = call_.output(slot);
      if (given[i].is_none() || outputs.empty()) continue;
      const bool is_list = op_.outputs()[slot].duplicable;
      for (const nb::handle item : is_list ? sequence(given[i], outputs.size(), "the gradient")
                                           : nb::make_tuple(given[i])) {
        output_grads[slot].push_back(item.is_none() ? Tensor()
                                                    : gradient(item, dtype_of(outputs[0])));
      }
    }
    std::vector<Tensors> grads;
    {
      const nb::gil_scoped_release released;
      grads = opsmith::vjp(call_, output_grads, requested_);
    }
    nb::list results;
    for (std::size_t slot = 0; slot < grads.size(); ++slot) {
      if (op_.inputs()[slot].random) continue;
      results.append(grads[slot].empty() ? nb::none() : to_python(op_.inputs()[slot], grads[slot]));
    }
    return nb::tuple(results);
  }

 private:
  // The results cannot be Python objects until the kernel has decided their shapes.
  [[gnu::noinline]] nb::object run_dynamic(nb::handle out) {
    if (out) {
      op_.refuse(op_.entry().where,
                 "out= cannot be used, since the shape of the result depends on the data");
    }
    std::optional<nb::gil_scoped_release> released;
    if (inputs_.elements() >= kParallelWork) released.emplace();
    const std::vector<Tensors> outputs = finish_call(call_, Placement(call_, requested_).context());
    released.reset();
    nb::list results;
    for (const std::size_t slot : signature_.visible()) {
      results.append(to_python(op_.outputs()[slot], outputs[slot]));
    }
    return results.size() == 1 ? nb::object(results[0]) : nb::tuple(results);
  }

  // The result as a view of an input; or null, unless the call has the caller's own memory.
  [[gnu::noinline]] nb::object share(int slot) const {
    const nb::handle source = given_[slot];
    OpsmithTensor view = call_.output(0)[0];
    if (nb::isinstance<Tensor>(source)) {
      return nb::cast(nb::cast<const Tensor&>(source).reshaped(shape_of(view)));
    }
    view.data = call_.input(slot)[0].data;
    return is_array(source) && is_usable(source) ? view_into(source, view) : nb::object();
  }

  nb::object to_python(const OpsmithTensorInfo& info, const Tensors& tensors) const {
    nb::list items;
    for (const Tensor& tensor : tensors) {
      items.append(inputs_.any_tensor() || tensor.place().is_cuda() ? nb::cast(tensor)
                                                                    : to_array(tensor));
    }
    return info.duplicable ? nb::object(items) : tensors.empty() ? nb::none() : items[0];
  }

  static Tensor gradient(nb::handle object, DType dtype) {
    const bool is_plain = PyFloat_CheckExact(object.ptr()) || PyLong_Check(object.ptr()) ||
                          PyList_Check(object.ptr());
    return to_tensor(is_plain ? as_array(object).attr("astype")(numpy_dtype(dtype))
                              : nb::borrow(object));
  }

  nb::tuple sequence(nb::handle object, std::size_t count, const char* what) const {
    if ((!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr())) || nb::len(object) != count) {
      op_.refuse(op_.entry().where, what, " must be a tuple or list of ", count, " arrays");
    }
    return nb::tuple(object);
  }

  nb::object output(std::size_t slot, nb::handle target) {
    const std::size_t count = call_.output(slot).size();
    if (!op_.outputs()[slot].duplicable) return count == 0 ? nb::none() : output(slot, 0, target);
    const nb::tuple targets = target ? sequence(target, count, "out=") : nb::tuple();
    nb::list items;
    for (std::size_t item = 0; item < count; ++item)
      items.append(output(slot, item, target ? targets[item] : nb::handle()));
    return items;
  }

  nb::object output(std::size_t slot, std::size_t item, nb::handle target) {
    OpsmithTensor& wanted = call_.output(slot)[item];
    elements_ += wanted.size;
    if (target) {
      call_.bind_output(slot, item, writable_view(slot, target));
      return nb::borrow(target);
    }
    const DeviceContext& context = placement_->context();
    if (context.is_cuda()) return new_device_tensor(wanted);
    if (!inputs_.any_tensor()) return new_array(wanted);
    nb::object result = nb::inst_alloc(reinterpret_cast<PyObject*>(tensor_type));
    wanted.data = (new (nb::inst_ptr<Tensor>(result)) Tensor(dtype_of(wanted), shape_of(wanted)))
                      ->view()
                      .data;
    nb::inst_mark_ready(result);
    return result;
  }

  [[gnu::noinline]] nb::object new_device_tensor(OpsmithTensor& wanted) const {
    Tensor tensor(dtype_of(wanted), shape_of(wanted), placement_->context());
    wanted.data = tensor.view().data;
    return nb::cast(std::move(tensor));
  }

  [[gnu::noinline]] OpsmithTensor writable_view(std::size_t slot, nb::handle target) {
    const bool is_tensor = nb::isinstance<Tensor>(target);
    const Tensor* tensor = is_tensor ? &nb::cast<const Tensor&>(target) : nullptr;
    if (!is_tensor && !is_array(target)) {
      if (auto found = find_device_tensor(target, /*written=*/true))
        tensor = &targets_.emplace_front(*found);
    }
    if (tensor != nullptr || placement_->context().is_cuda()) {
      placement_->admit(op_, op_.outputs()[slot], "the array given for ",
                        tensor != nullptr ? *tensor : Tensor());
    }
    if (tensor != nullptr && !tensor->read_only()) return tensor->view();
    const auto dtype = is_array(target) ? find_dtype(as_array(target)) : std::nullopt;
    if (!dtype || !is_usable(target) || !is_writable(target)) {
      op_.refuse(
          op_.outputs()[slot].where,
          "out= must be a writable array of the result's dtype: aligned, and in native byte order");
    }
    return view_of(target, *dtype, arena_);
  }

  const Signature& signature_;
  const Op& op_;
  Signature::Given given_;
  Arena arena_;
  Call call_;
  Inputs inputs_;
  DeviceContext requested_;
  std::optional<Placement> placement_;
  std::forward_list<Tensor> targets_;
  Index elements_ = 0;
};

// Flattened, since the calls between its steps would be much of the time of a small op.
[[gnu::flatten]] PyObject* call_function(PyObject* self, PyObject* const* arguments,
                                         std::size_t flags, PyObject* keywords) noexcept {
  try {
    try {
      const Signature& signature = *reinterpret_cast<Function*>(self)->signature;
      return PythonCall(signature, arguments, PyVectorcall_NARGS(flags), keywords)
          .run()
          .release()
          .ptr();
    } catch (const Error&) {
      translate(std::current_exception());
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

nb::tuple call_vjp(nb::handle function, const nb::tuple& inputs, const nb::tuple& output_grads,
                   const nb::dict& attrs) {
  enforce(Py_IS_TYPE(function.ptr(), function_type), "vjp takes an op, such as opsmith.ops.exp");
  std::vector<PyObject*> arguments;
  for (const nb::handle input : inputs) arguments.push_back(input.ptr());
  for (const auto [name, value] : attrs) arguments.push_back(value.ptr());
  const Signature& signature = *reinterpret_cast<Function*>(function.ptr())->signature;
  return PythonCall(signature, arguments.data(), inputs.size(), nb::tuple(attrs.keys()).ptr())
      .vjp(output_grads);
}

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, call), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(Function, dict), READONLY, nullptr},
    {}};
PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}};
// A string tells pickle to find the function again by its module and name.
PyMethodDef methods[] = {
    {"__reduce__",
     [](PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__name__"); },
     METH_NOARGS, nullptr},
    {}};

PyType_Slot slots[] = {
    {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    // With `__get__`, help() and inspect take it for a function.
    {Py_tp_descr_get, reinterpret_cast<void*>(
                          +[](PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); })},
    {Py_tp_repr, reinterpret_cast<void*>(+[](PyObject* self) {
       return PyUnicode_FromFormat(
           "<op %s>", reinterpret_cast<Function*>(self)->signature->op().type().c_str());
     })},
    {}};

}  // namespace

void bind_function(nb::module_& module) {
  PyType_Spec spec{"opsmith._core.Function", sizeof(Function), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  function_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (function_type == nullptr) throw nb::python_error();
  module.attr("Function") = nb::handle(reinterpret_cast<PyObject*>(function_type));

  // Like its op, a function stays for the life of the process.
  module.def("make_function", [](const Op& op) {
    const nb::handle object = PyType_GenericAlloc(function_type, 0);
    if (!object) throw nb::python_error();
    auto* function = reinterpret_cast<Function*>(object.ptr());
    function->call = call_function;
    function->signature = new Signature(op);
    return nb::borrow(object);
  });
  module.def("vjp", call_vjp);
}

}  // namespace opsmith::python
