#include "python/binding/cuda.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <bit>

#include "core/device_context.h"
#include "core/error.h"

namespace opsmith::python {
namespace {

namespace nb = nanobind;

int index_of(std::string_view device) {
  const Place place = Place::parse(device);
  enforce(place.is_cuda(), "the device is '", device, "', but must be a CUDA one");
  return place.index;
}

std::optional<std::uintptr_t> exchange_stream(std::optional<std::uintptr_t> stream) {
  const auto previous = cuda::OnStream::exchange(
      stream ? std::optional(std::bit_cast<void*>(*stream)) : std::nullopt);
  return previous ? std::optional(std::bit_cast<std::uintptr_t>(*previous)) : std::nullopt;
}

}  // namespace

void bind_cuda(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> waits;
  module.def("cuda_is_built", cuda::is_built);
  module.def("cuda_device_count", cuda::device_count);
  module.def("cuda_architecture",
             [](std::string_view device) { return cuda::architecture(index_of(device)); });
  module.def(
      "cuda_synchronize",
      [](std::string_view device) { cuda::synchronize_device(index_of(device)); }, waits);
  module.def(
      "cuda_empty_cache", [](std::string_view device) { cuda::empty_cache(index_of(device)); },
      waits);
  module.def("cuda_memory_stats", [](std::string_view device) {
    const cuda::MemoryStats stats = cuda::memory_stats(index_of(device));
    return std::pair(stats.in_use, stats.reserved);
  });
  module.def("cuda_exchange_stream", exchange_stream, nb::arg().none());
  module.def("cuda_allows_tf32", cuda::allows_tf32);
  module.def("cuda_set_allow_tf32", cuda::set_allow_tf32);
}

}  // namespace opsmith::python
