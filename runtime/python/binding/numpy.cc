#include "python/binding/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <array>
#include <string_view>

#include "python/binding/dlpack.h"

namespace opsmith::python {
namespace {

// Smaller arrays use NumPy's own memory, which is quicker to get.
constexpr Index kCachedBytes = 4096;

PyArrayObject* array_of(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::optional<DType> dtype_of_descr(PyArray_Descr* descr) {
  switch (descr->type_num) {
    case NPY_FLOAT32:
      return DType::kFloat32;
    case NPY_FLOAT64:
      return DType::kFloat64;
    case NPY_FLOAT16:
      return DType::kFloat16;
    case NPY_BOOL:
      return DType::kBool;
    case NPY_UINT8:
      return DType::kUInt8;
    case NPY_INT8:
      return DType::kInt8;
    case NPY_INT32:
      return DType::kInt32;
    case NPY_LONG:
    case NPY_LONGLONG:
      return DType::kInt64;
    default:
      if (std::string_view(descr->typeobj->tp_name).ends_with("bfloat16")) return DType::kBFloat16;
      return std::nullopt;
  }
}

nb::object descr_of(nb::handle object) {
  if (is_array(object))
    return nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(array_of(object))));
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(object.ptr(), &descr) == 0) throw nb::python_error();
  return nb::steal(reinterpret_cast<PyObject*>(descr));
}

nb::object wrap(const OpsmithTensor& tensor, const npy_intp* strides, int flags, nb::object owner) {
  auto* descr = reinterpret_cast<PyArray_Descr*>(numpy_dtype(dtype_of(tensor)).release().ptr());
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, descr, tensor.rank, tensor.shape,
                                                  strides, tensor.data, flags, nullptr));
  if (owner && PyArray_SetBaseObject(array_of(array), owner.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_dtype(nb::handle object) {
  return PyArray_DescrCheck(object.ptr()) ||
         (PyType_Check(object.ptr()) &&
          PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(object.ptr()), &PyGenericArrType_Type) !=
              0);
}

std::optional<DType> find_dtype(nb::handle object) {
  if (is_array(object)) return dtype_of_descr(PyArray_DESCR(array_of(object)));
  return dtype_of_descr(reinterpret_cast<PyArray_Descr*>(descr_of(object).ptr()));
}

std::string dtype_text(nb::handle object) { return nb::str(descr_of(object).attr("name")).c_str(); }

nb::object numpy_dtype(DType dtype) {
  static std::array<PyObject*, kDTypeCount> known{};
  PyObject*& descr = known[static_cast<int>(dtype)];
  if (descr == nullptr) {
    // Importing ml_dtypes teaches NumPy the name.
    if (dtype == DType::kBFloat16) nb::module_::import_("ml_dtypes");
    descr = descr_of(nb::str(show(dtype).c_str())).release().ptr();
  }
  return nb::borrow(descr);
}

nb::object as_array(nb::handle object) {
  if (PyArray_CheckExact(object.ptr())) return nb::borrow(object);
  enforce(!is_array(object) || !nb::hasattr(object, "mask"),
          "a masked array would lose its mask; pass its .filled() instead");
  return checked(PyArray_FromAny(object.ptr(), nullptr, 0, 0, NPY_ARRAY_ENSUREARRAY, nullptr));
}

bool is_usable(nb::handle array) { return PyArray_ISBEHAVED_RO(array_of(array)); }

bool is_writable(nb::handle array) { return PyArray_ISWRITEABLE(array_of(array)); }

nb::object usable_copy(nb::handle array) {
  PyArray_Descr* native = PyArray_DescrNewByteorder(PyArray_DESCR(array_of(array)), NPY_NATIVE);
  return checked(
      PyArray_FromArray(array_of(array), native, NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY));
}

OpsmithTensor view_of(nb::handle array, DType dtype, Arena& arena) {
  PyArrayObject* source = array_of(array);
  const int rank = PyArray_NDIM(source);
  // Copied, because another thread may reshape the array while a kernel runs.
  const Index* shape = arena.copy(PyArray_DIMS(source), rank);
  Index size = 1;
  for (int axis = 0; axis < rank; ++axis) size *= shape[axis];
  Index* strides = nullptr;
  if (!PyArray_IS_C_CONTIGUOUS(source)) {
    strides = arena.copy(PyArray_STRIDES(source), rank);
    for (int axis = 0; axis < rank; ++axis) strides[axis] /= item_size(dtype);
  }
  return {PyArray_DATA(source), shape, strides, size, rank, static_cast<int>(dtype)};
}

nb::object new_array(OpsmithTensor& output) {
  if (bytes_of(output) < kCachedBytes) {
    nb::object array = wrap(output, nullptr, 0, {});
    output.data = PyArray_DATA(array_of(array));
    return array;
  }
  output.data = memory::allocate(bytes_of(output));
  return wrap(output, nullptr, NPY_ARRAY_CARRAY, nb::capsule(output.data, memory::release));
}

nb::object view_into(nb::handle array, const OpsmithTensor& view) {
  return wrap(view, nullptr, is_writable(array) ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO,
              nb::borrow(array));
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.place().is_cuda()) return to_array(to_place(tensor, Place()));
  std::array<Index, OPSMITH_MAX_RANK> strides{};
  get_strides(tensor.view(), strides.data());
  for (Index& stride : strides) stride *= item_size(tensor.dtype());
  return wrap(tensor.view(), strides.data(), tensor.read_only() ? 0 : NPY_ARRAY_WRITEABLE,
              keep_alive(tensor));
}

Tensor to_place(const Tensor& tensor, Place place) {
  const nb::gil_scoped_release released;
  return tensor.to(place);
}

Tensor to_tensor(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (!is_array(object) && nb::hasattr(object, "__dlpack__")) return from_dlpack(object);
  nb::object array = as_array(object);
  const auto dtype = find_dtype(array);
  if (!dtype)
    fail("opsmith has no dtype ", dtype_text(array), "; convert the array with .astype()");
  const bool shared = is_usable(array);
  if (!shared) array = usable_copy(array);
  Arena arena;
  return {view_of(array, *dtype, arena), !shared || !is_writable(array), releaser(array)};
}

}  // namespace opsmith::python
