#include "python/binding/dlpack.h"

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <memory>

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

// The part of DLPack 1's C exchange API that is used here.
struct ManagedTensor {
  std::uint32_t version[2];
  void* context;
  void (*deleter)(ManagedTensor*);
  std::uint64_t flags;  // Bit 0: read-only.
  nb::dlpack::dltensor tensor;
};

struct ExchangeApi {
  std::uint32_t version[2];
  void* previous;
  void* allocate;
  int (*from_object)(void* object, ManagedTensor** out);
  void* to_object;
  void* view_object;
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** out);
};

bool is_on_gpu(int device_type) {
  return device_type == nb::device::cuda::value || device_type == nb::device::cuda_managed::value;
}

// In DLPack, 1 is the default stream.
void* stream_from_number(nb::handle number) {
  return number.is_none() || number.equal(nb::int_(1)) ? nullptr
                                                       : PyLong_AsVoidPtr(nb::int_(number).ptr());
}

OpsmithTensor to_view(const void* data, nb::dlpack::dtype dtype, std::size_t rank,
                      const Index* shape, const Index* strides) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (dtype != dlpack_dtype(static_cast<DType>(i))) continue;
    enforce(reinterpret_cast<std::uintptr_t>(data) % kItemSizes[i] == 0,
            "the array is not aligned");
    return {const_cast<void*>(data), shape, strides, 0, static_cast<int>(rank), i};
  }
  fail("opsmith has no dtype like this array's; convert it first");
}

// Calls make(view, read_only, release) for a capsule, or for an object with `__dlpack__`.
template <typename Make>
Tensor share(nb::handle source, const Make& make) {
  const auto from = [&](const auto& array, bool read_only) {
    return make(
        to_view(array.data(), array.dtype(), array.ndim(), array.shape_ptr(), array.stride_ptr()),
        read_only, [array] {}, array.device_type());
  };
  if (nb::ndarray<> array; nb::try_cast(source, array, false)) return from(array, false);
  nb::ndarray<nb::ro> array;
  enforce(nb::try_cast(source, array, false), "the object did not give its memory through DLPack");
  return from(array, true);
}

// PyTorch keeps these lazily, as flags that DLPack drops.
void check_flags(nb::handle object) {
  static const nb::handle kIsNegative = PyUnicode_InternFromString("is_neg");
  static const nb::handle kRequiresGrad = PyUnicode_InternFromString("requires_grad");
  const nb::object is_negative = nb::getattr(object, kIsNegative, nb::none());
  enforce(is_negative.is_none() || !nb::cast<bool>(is_negative()),
          "the tensor has its negative bit set; call .resolve_neg() first");
  enforce(!nb::cast<bool>(nb::getattr(object, kRequiresGrad, nb::bool_(false))),
          "the tensor requires grad, which would be lost; call .detach() first");
}

const ExchangeApi* find_exchange_api(nb::handle object) {
  static const nb::handle kName = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), kName, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api =
      static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api->version[0] == 1 ? api : nullptr;
}

// This way is quick, and tells which stream the array's framework is working on.
std::optional<Tensor> exchange(nb::handle object, const ExchangeApi& api) {
  ManagedTensor* raw = nullptr;
  if (api.from_object(object.ptr(), &raw) != 0) throw nb::python_error();
  const std::shared_ptr<ManagedTensor> managed(raw, [](ManagedTensor* self) {
    if (self->deleter != nullptr && nb::is_alive()) self->deleter(self);
  });
  const nb::dlpack::dltensor& given = raw->tensor;
  if (!is_on_gpu(given.device.device_type)) return std::nullopt;
  check_flags(object);
  cuda::Stream stream{cuda::find_device(given.device.device_id)};
  if (api.current_stream(given.device.device_type, stream.device, &stream.handle) != 0)
    throw nb::python_error();
  return Tensor(
      to_view(static_cast<char*>(given.data) + given.byte_offset, given.dtype, given.ndim,
              given.shape, given.strides),
      (raw->flags & 1U) != 0, [managed] {}, stream, /*is_lenders=*/true);
}

// The lender makes our stream wait for its own. For it to see a write, we must know its own too.
Tensor borrow(nb::handle object, int device, bool written) {
  using namespace nb::literals;
  check_flags(object);
  cuda::Stream stream{cuda::find_device(device), cuda::OnStream::current().value_or(nullptr)};
  const nb::object interface =
      written ? nb::getattr(object, "__cuda_array_interface__", nb::dict()) : nb::dict();
  const nb::object lenders = interface.attr("get")("stream");
  if (!lenders.is_none()) stream.handle = stream_from_number(lenders);
  const auto number =
      stream.handle == nullptr ? 1 : reinterpret_cast<std::uintptr_t>(stream.handle);
  const nb::object capsule =
      object.attr("__dlpack__")("stream"_a = number, "max_version"_a = nb::make_tuple(1, 0));
  return share(capsule,
               [&](const OpsmithTensor& view, bool read_only, auto release, int /*device_type*/) {
                 return Tensor(view, read_only, release, stream, !lenders.is_none());
               });
}

template <typename... Flags>
nb::object export_as(const Tensor& tensor) {
  std::array<Index, OPSMITH_MAX_RANK> strides{};
  get_strides(tensor.view(), strides.data());
  return nb::cast(nb::ndarray<nb::array_api, Flags...>(
      tensor.view().data, tensor.rank(),
      reinterpret_cast<const std::size_t*>(tensor.shape().data()), keep_alive(tensor),
      strides.data(), dlpack_dtype(tensor.dtype()),
      tensor.place().is_cuda() ? nb::device::cuda::value : nb::device::cpu::value,
      tensor.place().index));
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
  if (auto tensor = find_device_tensor(object, /*written=*/true)) return *tensor;
  check_flags(object);
  return share(object, [](const OpsmithTensor& view, bool read_only, auto release,
                          int device_type) {
    enforce(device_type == nb::device::cpu::value, "the array is in neither CPU nor CUDA memory");
    return Tensor(view, read_only, release);
  });
}

std::optional<Tensor> find_device_tensor(nb::handle object, bool written) {
  if (nb::isinstance<Tensor>(object)) {
    const auto& tensor = nb::cast<const Tensor&>(object);
    return tensor.place().is_cuda() ? std::optional(tensor) : std::nullopt;
  }
  if (const ExchangeApi* api = find_exchange_api(object)) return exchange(object, *api);
  if (!nb::hasattr(object, "__dlpack_device__")) return std::nullopt;
  const nb::tuple device(object.attr("__dlpack_device__")());
  if (!is_on_gpu(nb::cast<int>(nb::int_(device[0])))) return std::nullopt;
  return borrow(object, nb::cast<int>(device[1]), written);
}

nb::object to_dlpack(const Tensor& tensor, const nb::kwargs& options) {
  const nb::object stream = options.get("stream", nb::none());
  if (tensor.usage() != nullptr && !stream.equal(nb::int_(-1))) {
    cuda::raise_pending(tensor.usage()->last());
    tensor.usage()->move_to(stream_from_number(stream));
  }
  const nb::object array = tensor.read_only() ? export_as<nb::ro>(tensor) : export_as<>(tensor);
  return array.attr("__dlpack__")(**options);
}

nb::tuple dlpack_device(const Tensor& tensor) {
  const Place place = tensor.place();
  return nb::make_tuple(
      place.is_cuda() ? int{nb::device::cuda::value} : int{nb::device::cpu::value}, place.index);
}

}  // namespace opsmith::python
