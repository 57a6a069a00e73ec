// opsmith.Executor.
#include "program/executor.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/binding/errors.h"
#include "python/binding/feeds.h"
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

// So that Ctrl-C ends a loop that does not end.
void check_signals() {
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::list run(Executor& self, const Program& program, nb::handle feed, nb::handle fetch,
             Profile* profile) {
  Arena arena;
  const FeedItems items(feed, arena);
  FeedReader values(items.size(), arena);
  const auto given = arena.allocate<Feed>(items.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const int variable = index_of(program, items.key(i), "a key of the feed");
    given[i] = values.view(variable, program.variables()[variable], items.value(i));
  }
  const std::span<const Feed> feeds = with_offsets(program, given, arena);
  const auto fetches = read_fetches(program, fetch, arena);
  // The GIL is still held, which keeps other threads from changing the program.
  const std::shared_ptr<Plan> plan = self.prepare(program, feeds, fetches);
  const auto memory = arena.allocate<void*>(fetches.size());
  nb::list results;
  for (std::size_t i = 0; i < memory.size(); ++i) {
    OpsmithTensor result = plan->result(i);
    results.append(result.size == OPSMITH_UNKNOWN ? nb::none() : new_array(result));
    memory[i] = result.data;
  }
  std::vector<Fetched> fetched;
  {
    const nb::gil_scoped_release released;
    fetched = self.run(*plan, feeds, memory, {profile, check_signals});
  }
  for (std::size_t i = 0; i < fetched.size(); ++i) {
    auto& [tensor, lod] = fetched[i];
    if (!tensor.defined() && lod.empty()) continue;
    if (!tensor.defined()) tensor = to_tensor(results[i]);
    results[i] = lod.empty() ? to_array(tensor) : nb::cast(LoDTensor(tensor, std::move(lod)));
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
  FeedReader values(1, arena);
  const Feed given = values.view(0, info, value);
  const nb::gil_scoped_release released;
  self.set(info, given.on_device == nullptr ? given.tensor : given.on_device->to(Place()).view());
}

void bind_profile(nb::module_& module) {
  using Entry = Profile::Entry;
  auto profile = nb::class_<Profile>(
      module, "Profile", nb::is_final(),
      "Adds up the time of each op, over the runs that it is given to. It prints as a table.");
  nb::class_<Entry>(profile, "Entry", "One op. The time of a loop leaves out that of its body.")
      .def_ro("type", &Entry::type)
      .def_ro("text", &Entry::text)
      .def_ro("calls", &Entry::calls)
      .def_ro("seconds", &Entry::seconds)
      .def("__repr__", [](const Entry& self) {
        return nb::str("<{:.3f} ms in {} calls: {}>")
            .format(self.seconds * 1e3, self.calls, self.text);
      });
  profile.def(nb::init<>())
      .def_prop_ro("ops", &Profile::entries, nb::rv_policy::move,
                   "In the order that they first finished.")
      .def("__repr__", &Profile::summary);
}

}  // namespace

void bind_executor(nb::module_& module) {
  bind_lod_tensor(module);
  bind_profile(module);
  nb::class_<Executor>(module, "Executor", nb::is_final(),
                       "Runs programs, and keeps their parameters. It is safe from any thread.")
      .def(
          "__init__",
          [](Executor* self, std::string_view device) {
            new (self) Executor(Place::parse(device));
          },
          "device"_a = "cpu")
      .def_prop_ro("device", [](const Executor& self) { return self.place().name(); })
      .def_prop_ro("replayed_runs", &Executor::replayed_runs,
                   "How many of its runs were one launch of a CUDA graph.")
      .def("run", run, "program"_a, "feed"_a = nb::none(), "fetch"_a = nb::none(), nb::kw_only(),
           "profile"_a = nb::none(),
           "Runs the ops that `fetch` needs and those that update parameters, and returns a new "
           "array for each fetch, or a LoDTensor for one with sequences. Variables may be given as "
           "they are, or by name.")
      .def("get", get, "variable"_a, "A copy of the value of a parameter or state.")
      .def("set", set, "variable"_a, "value"_a, "Copies `value` into a parameter or state.");
}

}  // namespace opsmith::python
