// opsmith.Executor.
#include "program/executor.h"

#include <nanobind/stl/string_view.h>

#include "python/binding/errors.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"
#include "python/binding/program.h"

namespace opsmith::python {
namespace {

using namespace nb::literals;

int index_of(const Program& program, nb::handle key, const char* what) {
  if (PyUnicode_Check(key.ptr())) return program.index(nb::cast<std::string_view>(key));
  if (const VariableHandle* handle = as_variable(key)) return handle->index_in(program);
  throw SignatureError(
      cat(what, " must be a Variable or a name, not ", Py_TYPE(key.ptr())->tp_name));
}

// Views the Python values that are given for variables, and keeps them alive.
class Values {
 public:
  Values(std::size_t most, Arena& arena) : arena_(arena), held_(arena.allocate<nb::handle>(most)) {}
  Values(const Values&) = delete;
  ~Values() {
    for (std::size_t i = 0; i < count_; ++i) held_[i].dec_ref();
  }

  Feed view(int variable, const VarInfo& info, nb::handle object) {
    if (Py_IS_TYPE(object.ptr(), tensor_type) && nb::inst_ready(object)) {
      const Tensor& tensor = *nb::inst_ptr<Tensor>(hold(nb::borrow(object)));
      return {variable, tensor.view(), !tensor.read_only()};
    }
    const nb::object array = array_for(info, object);
    const auto dtype = find_dtype(array);
    if (!dtype) {
      fail("the value for '", info.name, "' has dtype ", dtype_text(array),
           ", but the variable is declared as ", info.type_text());
    }
    const bool usable = is_usable(array);
    Feed feed{variable, view_of(hold(usable ? array : usable_copy(array)), *dtype, arena_),
              usable && is_array(object) && is_writable(array)};
    if (is_plain(object, *dtype)) {
      const std::string loss = convert_numbers(feed.tensor, info.dtype, arena_);
      enforce(loss.empty(), "the value for '", info.name, "' ", loss);
    }
    return feed;
  }

 private:
  // Python's own numbers, and lists of them, have no dtype to disagree with the variable's.
  static bool is_plain(nb::handle object, DType dtype) {
    PyObject* raw = object.ptr();
    return (PyFloat_CheckExact(raw) || PyLong_Check(raw) || PyList_Check(raw) ||
            PyTuple_Check(raw)) &&
           (dtype == DType::kBool || dtype == DType::kInt64 || dtype == DType::kFloat64);
  }

  static nb::object array_for(const VarInfo& info, nb::handle object) {
    try {
      return as_array(object);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      fail("the value for '", info.name, "' is not an array: ", nb::str(error.value()).c_str());
    }
  }

  nb::handle hold(nb::object object) { return held_[count_++] = object.release(); }

  Arena& arena_;
  std::span<nb::handle> held_;
  std::size_t count_ = 0;
};

// Reading a value may run Python code, which could change the dict, so its items are taken first.
class FeedItems {
 public:
  FeedItems(nb::handle feed, Arena& arena) {
    if (feed.is_none()) return;
    if (!PyDict_Check(feed.ptr()) && !nb::hasattr(feed, "keys")) {
      throw SignatureError("feed must be a dict, such as {\"x\": array}");
    }
    const nb::dict dict = PyDict_Check(feed.ptr())
                              ? nb::borrow<nb::dict>(feed)
                              : nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(feed));
    items_ = arena.allocate<nb::handle>(2 * dict.size());
    auto next = items_.begin();
    for (const auto [key, value] : dict) {
      *next++ = key.inc_ref();
      *next++ = value.inc_ref();
    }
  }
  FeedItems(const FeedItems&) = delete;
  ~FeedItems() {
    for (const nb::handle item : items_) item.dec_ref();
  }

  std::size_t size() const { return items_.size() / 2; }
  nb::handle key(std::size_t i) const { return items_[2 * i]; }
  nb::handle value(std::size_t i) const { return items_[2 * i + 1]; }

 private:
  std::span<nb::handle> items_;
};

std::span<int> read_fetches(const Program& program, nb::handle fetch, Arena& arena) {
  if (fetch.is_none()) return {};
  if (!PyList_Check(fetch.ptr()) && !PyTuple_Check(fetch.ptr())) {
    throw SignatureError("fetch must be a list, such as [loss]");
  }
  const auto fetches = arena.allocate<int>(PySequence_Fast_GET_SIZE(fetch.ptr()));
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    fetches[i] = index_of(program, PySequence_Fast_ITEMS(fetch.ptr())[i], "a fetch");
  }
  return fetches;
}

nb::list run(Executor& self, const Program& program, nb::handle feed, nb::handle fetch) {
  Arena arena;
  const FeedItems items(feed, arena);
  Values values(items.size(), arena);
  const auto feeds = arena.allocate<Feed>(items.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const int variable = index_of(program, items.key(i), "a key of the feed");
    feeds[i] = values.view(variable, program.variables()[variable], items.value(i));
  }
  const auto fetches = read_fetches(program, fetch, arena);
  // The GIL is still held, which keeps other threads from changing the program.
  const std::shared_ptr<Plan> plan = self.prepare(program, feeds, fetches);
  const auto memory = arena.allocate<void*>(fetches.size());
  nb::list results;
  for (std::size_t i = 0; i < memory.size(); ++i) {
    OpsmithTensor result = plan->result(i);
    results.append(new_array(result));
    memory[i] = result.data;
  }
  {
    const nb::gil_scoped_release released;
    self.run(*plan, feeds, memory);
  }
  return results;
}

// Once the GIL is released, another thread may change the variable's program.
VarInfo copy_info(const VariableHandle& variable) { return variable.info(); }

nb::object get(Executor& self, const VariableHandle& variable) {
  const VarInfo info = copy_info(variable);
  Tensor value;
  {
    const nb::gil_scoped_release released;
    value = self.get(info);
  }
  return to_array(value);
}

void set(Executor& self, const VariableHandle& variable, nb::handle value) {
  const VarInfo info = copy_info(variable);
  Arena arena;
  Values values(1, arena);
  const OpsmithTensor tensor = values.view(0, info, value).tensor;
  const nb::gil_scoped_release released;
  self.set(info, tensor);
}

}  // namespace

void bind_executor(nb::module_& module) {
  nb::class_<Executor>(module, "Executor", nb::is_final(),
                       "Runs programs, and keeps their parameters. It is safe from any thread.")
      .def(
          "__init__",
          [](Executor* self, std::string_view device) {
            new (self) Executor(Place::parse(device));
          },
          "device"_a = "cpu")
      .def("run", run, "program"_a, "feed"_a = nb::none(), "fetch"_a = nb::none(),
           "Runs the ops that `fetch` needs and those that update parameters, and returns a new "
           "array for each fetch. Variables may be given as they are, or by name.")
      .def("get", get, "variable"_a, "A copy of the value of a parameter or state.")
      .def("set", set, "variable"_a, "value"_a, "Copies `value` into a parameter or state.");
}

}  // namespace opsmith::python
