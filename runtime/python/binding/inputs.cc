#include "python/binding/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "opsmith/simd.h"
#include "python/binding/dlpack.h"
#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

// The GIL guards it.
struct RandomState {
  Index seed;
  Index counter;
  pid_t unseeded_in;  // The process that drew the seed; 0 once the user has set one.
} random_state{0, 0, -1};

// False if `value` is out of T's range, or would lose its fraction.
template <typename T, typename From>
bool convert_number(From value, T* target) {
  if constexpr (kIsFloat<T>) {
    simd::store(target, simd::Vec<From, simd::kLanes<double>>(value), 1);
    return true;
  } else if constexpr (kIsFloat<From> || (std::is_same_v<T, bool> && !std::is_same_v<From, bool>)) {
    return false;
  } else {
    *target = static_cast<T>(value);
    return Index{*target} == Index{value};
  }
}

}  // namespace

void set_seed(Index seed) { random_state = {seed, 0, 0}; }

std::array<Index, 2> next_random_state() {
  // A forked worker would otherwise repeat its parent's numbers.
  if (random_state.unseeded_in != 0 && random_state.unseeded_in != getpid()) {
    std::random_device source;
    random_state = {Index{source()} << 31 ^ source(), 0, getpid()};
  }
  return {random_state.seed, random_state.counter++};
}

std::string convert_numbers(OpsmithTensor& tensor, DType target, Arena& arena) {
  std::string loss;
  const auto convert = [&]<typename From>(From* values) {
    visit_dtype(target, [&]<typename T>(T /*unused*/) {
      const auto converted = arena.allocate<T>(tensor.size);
      for (Index k = 0; k < tensor.size && loss.empty(); ++k) {
        if (convert_number(values[k], &converted[k])) continue;
        loss = cat("holds the ", kIsFloat<From> ? "float " : "integer ", values[k], ", but needs ",
                   target);
      }
      tensor.data = converted.data();
    });
  };
  if (dtype_of(tensor) == target) return loss;
  if (dtype_of(tensor) == DType::kBool) convert(static_cast<bool*>(tensor.data));
  if (dtype_of(tensor) == DType::kInt64) convert(static_cast<Index*>(tensor.data));
  if (dtype_of(tensor) == DType::kFloat64) convert(static_cast<double*>(tensor.data));
  tensor.dtype = static_cast<int>(target);
  return loss;
}

void Inputs::add_special(std::size_t slot, nb::handle object) {
  const OpsmithTensorInfo& info = call_.op().inputs()[slot];
  const bool absent = !object || object.is_none();
  if (info.random && (absent || nb::isinstance<nb::int_>(object))) {
    static constexpr Index kPair = 2;
    std::array<Index, 2> state{};
    if (absent) state = next_random_state();
    if (!absent && !nb::try_cast(object, state[0]))
      call_.op().refuse(info.where, info.name, " must fit in 64 bits");
    return call_.set_input(slot,
                           {arena_.copy(state.data(), 2), &kPair, nullptr, 2, 1, kOpsmithInt64});
  }
  if (absent && !info.duplicable) return;
  if (!info.duplicable) return add_one(slot, call_.add_input(slot, 1)[0], object);
  if (absent || (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr()))) {
    call_.op().refuse(info.where, info.name, " must be a list of arrays");
  }
  const nb::tuple items(object);
  held_.push_back(items);
  const auto tensors = call_.add_input(slot, items.size());
  for (std::size_t item = 0; item < items.size(); ++item) add_one(slot, tensors[item], items[item]);
}

const Tensor* Inputs::borrow(nb::handle object, bool written) {
  std::optional<Tensor> found = find_device_tensor(object, written);
  return found ? &borrowed_.emplace_front(std::move(*found)) : nullptr;
}

void Inputs::add_array(std::size_t slot, OpsmithTensor& tensor, nb::handle object) {
  const Op& op = call_.op();
  const OpsmithTensorInfo& info = op.inputs()[slot];
  const std::size_t item = &tensor - call_.input(slot).data();
  PyObject* raw = object.ptr();
  const bool is_number = PyFloat_CheckExact(raw) || PyLong_CheckExact(raw) || PyBool_Check(raw);
  if (is_number && !info.mutated) return add_number(slot, tensor, object);

  const Tensor* on_device = nullptr;
  nb::object array;
  try {
    if (!is_array(object)) on_device = borrow(object, info.mutated);
    if (on_device == nullptr && !info.mutated) array = as_array(object);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    op.refuse(info.where, argument_name(info, item),
              " is not an array: ", nb::str(error.value()).c_str());
  } catch (const CheckError& error) {
    op.refuse(info.where, argument_name(info, item), ": ", error.what());
  }
  if (on_device != nullptr) return add_tensor(slot, tensor, *on_device);
  if (info.mutated) {
    if (!(is_array(object) && is_usable(object) && is_writable(object)))
      call_.refuse_read_only(slot);
    array = as_array(object);
  }
  const auto dtype = find_dtype(array);
  if (!dtype) {
    op.refuse(info.where, argument_name(info, item),
              is_array(object) ? "" : cat(", a ", Py_TYPE(raw)->tp_name, ","), " has dtype ",
              dtype_text(array), ", which opsmith does not have");
  }
  if (!is_usable(array)) array = usable_copy(array);
  tensor = view_of(array, *dtype, arena_);
  elements_ += tensor.size;
  const bool is_plain =
      *dtype == DType::kBool || *dtype == DType::kInt64 || *dtype == DType::kFloat64;
  if (is_plain && (PyList_Check(raw) || PyTuple_Check(raw))) plain_.push_back({slot, &tensor});
  if (!array.is(object)) held_.push_back(std::move(array));
}

void Inputs::add_number(std::size_t slot, OpsmithTensor& tensor, nb::handle object) {
  const auto hold = [&]<typename T>(T value) {
    tensor = {arena_.copy(&value, 1), nullptr, nullptr, 1, 0, static_cast<int>(kDType<T>)};
  };
  if (PyBool_Check(object.ptr())) {
    hold(object.ptr() == Py_True);
  } else if (Index whole = 0; PyLong_Check(object.ptr()) && nb::try_cast(object, whole)) {
    hold(whole);
  } else {
    hold(nb::cast<double>(nb::float_(object)));
  }
  plain_.push_back({slot, &tensor});
}

DType Inputs::dtype_for(const Plain& plain) const {
  const Op& op = call_.op();
  const TensorType& type = op.input_type(plain.slot);
  if (type.variable < 0) return type.fixed;
  const TypeVariable& variable = op.types()[type.variable];
  if (variable.attr >= 0 && call_.args().attrs[variable.attr].kind == kOpsmithInteger) {
    return static_cast<DType>(call_.args().attrs[variable.attr].integer);
  }
  DType widest = DType::kBool;
  for (const int slot : variable.inputs) {
    for (const OpsmithTensor& tensor : call_.input(slot)) {
      if (std::ranges::count(plain_, &tensor, &Plain::tensor) == 0) return dtype_of(tensor);
      if (tensor.size != 0) widest = std::max(widest, dtype_of(tensor));
    }
  }
  // With no array to follow: NumPy's choice if the op takes it, or else the nearest that it does.
  for (const DType dtype :
       {widest, DType::kInt64, DType::kInt32, DType::kFloat64, DType::kFloat32}) {
    if (variable.allows(dtype) && (is_floating(dtype) || !is_floating(widest))) return dtype;
  }
  return widest;
}

void Inputs::convert_plain() {
  const auto targets = arena_.allocate<DType>(plain_.size());
  for (std::size_t i = 0; i < plain_.size(); ++i) targets[i] = dtype_for(plain_[i]);
  for (std::size_t i = 0; i < plain_.size(); ++i) {
    const OpsmithTensorInfo& info = call_.op().inputs()[plain_[i].slot];
    const DType target = info.accumulator ? accumulator(targets[i]) : targets[i];
    const std::string loss = convert_numbers(*plain_[i].tensor, target, arena_);
    if (!loss.empty()) call_.op().refuse(info.where, info.name, " ", loss);
    if (any_tensor_) call_.set_portable(*plain_[i].tensor);
  }
}

}  // namespace opsmith::python
