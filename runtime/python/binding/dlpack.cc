#include "python/binding/dlpack.h"

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>

namespace opsmith::python {
namespace {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::kBool       ? Code::Bool
                    : dtype == DType::kUInt8    ? Code::UInt
                    : dtype == DType::kBFloat16 ? Code::Bfloat
                    : is_floating(dtype)        ? Code::Float
                                                : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * item_size(dtype)), 1};
}

template <typename Array>
Tensor share(const Array& array, bool read_only) {
  enforce(array.device_type() == nb::device::cpu::value, "the array is not in CPU memory");
  for (int i = 0; i < kDTypeCount; ++i) {
    if (array.dtype() != dlpack_dtype(static_cast<DType>(i))) continue;
    void* data = const_cast<void*>(static_cast<const void*>(array.data()));
    enforce(reinterpret_cast<std::uintptr_t>(data) % array.itemsize() == 0,
            "the array is not aligned");
    const OpsmithTensor view{
        data, array.shape_ptr(), array.stride_ptr(), 0, static_cast<int>(array.ndim()), i};
    return {view, read_only, [array] {}};
  }
  fail("opsmith has no dtype like this array's; convert it first");
}

template <typename... Flags>
nb::object export_as(const Tensor& tensor) {
  std::array<Index, OPSMITH_MAX_RANK> strides{};
  get_strides(tensor.view(), strides.data());
  return nb::cast(nb::ndarray<nb::array_api, Flags...>(
      tensor.view().data, tensor.rank(),
      reinterpret_cast<const std::size_t*>(tensor.shape().data()), keep_alive(tensor),
      strides.data(), dlpack_dtype(tensor.dtype()), nb::device::cpu::value));
}

}  // namespace

nb::object keep_alive(const Tensor& tensor) {
  return nb::capsule(new Tensor(tensor),
                     [](void* held) noexcept { delete static_cast<Tensor*>(held); });
}

std::function<void()> releaser(nb::object object) {
  return [held = object.release()] {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    held.dec_ref();
  };
}

Tensor from_dlpack(nb::handle object) {
  // PyTorch keeps these lazily, as flags that DLPack drops.
  enforce(!nb::hasattr(object, "is_neg") || !nb::cast<bool>(object.attr("is_neg")()),
          "the tensor has its negative bit set; call .resolve_neg() first");
  enforce(!nb::cast<bool>(nb::getattr(object, "requires_grad", nb::bool_(false))),
          "the tensor requires grad, which would be lost; call .detach() first");
  if (nb::ndarray<> array; nb::try_cast(object, array, false)) return share(array, false);
  nb::ndarray<nb::ro> array;
  enforce(nb::try_cast(object, array, false), "the object did not give its memory through DLPack");
  return share(array, true);
}

nb::object to_dlpack(const Tensor& tensor) {
  return tensor.read_only() ? export_as<nb::ro>(tensor) : export_as<>(tensor);
}

}  // namespace opsmith::python
