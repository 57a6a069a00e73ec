#include "python/binding/feeds.h"

#include "python/binding/dlpack.h"
#include "python/binding/inputs.h"
#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

// Python's own numbers, and lists of them, have no dtype to disagree with the variable's.
bool is_plain(nb::handle object, DType dtype) {
  PyObject* raw = object.ptr();
  return (PyFloat_CheckExact(raw) || PyLong_Check(raw) || PyList_Check(raw) ||
          PyTuple_Check(raw)) &&
         (dtype == DType::kBool || dtype == DType::kInt64 || dtype == DType::kFloat64);
}

nb::object array_for(const VarInfo& info, nb::handle object) {
  try {
    return as_array(object);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail("the value for '", info.name, "' is not an array: ", nb::str(error.value()).c_str());
  }
}

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

Feed feed_of(int variable, const Tensor& tensor) {
  return {variable, tensor.view(), !tensor.read_only(), nullptr,
          tensor.place().is_cuda() ? &tensor : nullptr};
}

// The items of lists that nest as deep as `lod` has levels. It fills in all levels but the last.
std::vector<nb::object> unnest(const VarInfo& info, nb::handle outermost, LoD& lod) {
  std::vector<nb::object> items;
  for (const nb::handle item : outermost) items.push_back(nb::borrow(item));
  for (std::size_t level = 0; level + 1 < lod.size(); ++level) {
    lod[level] = {0};
    for (const nb::object& list : std::exchange(items, {})) {
      enforce(is_list(list), "'", info.name, "' has lod_level=", lod.size(),
              ", so its sequences must be in lists that nest ", lod.size(), " deep");
      for (const nb::handle item : list) items.push_back(nb::borrow(item));
      lod[level].push_back(std::ssize(items));
    }
  }
  return items;
}

}  // namespace

FeedReader::~FeedReader() {
  for (std::size_t i = 0; i < count_; ++i) held_[i].dec_ref();
}

Feed FeedReader::view(int variable, const VarInfo& info, nb::handle object) {
  const bool listed = !info.lod.empty() && is_list(object);
  if (!listed && (is_array(object) || !nb::isinstance<LoDTensor>(object))) {
    return view_array(variable, info, object);
  }
  const nb::handle held = hold(listed ? nb::cast(join(info, object)) : nb::borrow(object));
  const auto& tensor = nb::cast<const LoDTensor&>(held);
  Feed feed = feed_of(variable, tensor);
  feed.writable = feed.writable && !listed;
  feed.lod = &tensor.lod();
  return feed;
}

LoDTensor FeedReader::join(const VarInfo& info, nb::handle lists) {
  LoD lod(info.lod.size());
  const std::vector<nb::object> items = unnest(info, lists, lod);
  FeedReader reader(items.size(), arena_);
  std::vector<OpsmithTensor> sequences;
  std::vector<Index> offsets{0};
  for (const nb::object& item : items) {
    offsets.push_back(offsets.back());
    // It has no dtype or shape of its own.
    if (is_list(item) && nb::len(item) == 0) continue;
    const Feed feed = reader.view_array(0, info, item);
    enforce(feed.on_device == nullptr, "the sequences for '", info.name,
            "' are on a GPU; join their rows there, and feed a LoDTensor of those");
    const OpsmithTensor& sequence = sequences.emplace_back(feed.tensor);
    info.check_fits(sequence, "a sequence");
    offsets.back() += sequence.shape[0];
  }
  lod.back() = std::move(offsets);
  if (!sequences.empty()) return {LoDTensor::from_views(sequences), std::move(lod)};
  std::vector<Index> shape = info.shape;
  std::ranges::replace(shape, OPSMITH_UNKNOWN, Index{0});
  return {Tensor(info.dtype, shape), std::move(lod)};
}

Feed FeedReader::view_array(int variable, const VarInfo& info, nb::handle object) {
  if (Py_IS_TYPE(object.ptr(), tensor_type) && nb::inst_ready(object)) {
    return feed_of(variable, *nb::inst_ptr<Tensor>(hold(nb::borrow(object))));
  }
  if (!is_array(object) && !is_list(object) && !PyFloat_Check(object.ptr()) &&
      !PyLong_Check(object.ptr())) {
    // A run ends with a synchronisation, after which any stream sees what it wrote.
    if (auto tensor = find_device_tensor(object, /*written=*/false)) {
      return feed_of(variable, *nb::inst_ptr<Tensor>(hold(nb::cast(std::move(*tensor)))));
    }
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

}  // namespace opsmith::python
