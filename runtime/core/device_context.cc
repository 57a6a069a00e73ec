#include "core/device_context.h"

#include <charconv>
#include <cstring>
#include <new>

#include "core/allocator.h"
#include "core/call.h"
#include "core/error.h"
#include "core/fault.h"
#include "core/layout.h"
#include "core/map.h"
#include "core/rows.h"
#include "core/thread_pool.h"
#include "loader/levels.h"
#include "opsmith/cpu_level.h"

namespace opsmith {

Place Place::parse(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "cuda") return {kOpsmithCuda, cuda::find_device(-1)};
  constexpr std::string_view kPrefix = "cuda:";
  int index = -1;
  const char* end = name.data() + name.size();
  enforce(name.starts_with(kPrefix) &&
              std::from_chars(name.data() + kPrefix.size(), end, index).ptr == end && index >= 0,
          "the device is '", name, "', but must be 'cpu', 'cuda' or one like 'cuda:0'");
  return {kOpsmithCuda, cuda::find_device(index)};
}

std::string Place::name() const { return is_cuda() ? cat("cuda:", index) : "cpu"; }

void DeviceContext::copy(const OpsmithTensor& source, const OpsmithTensor& target) const {
  FaultLog faults;
  OpsmithContext context = raw(&faults);
  if (!is_cuda()) return copy_elements(context, source, target);
  static constexpr OpsmithOp kCopy{"", "copy", 0, "opsmith", {}, {}, {}, {}, 0, {}, false, {}};
  // The target may be the caller's, and the source the result of an op that failed.
  const cuda::KernelScope scope(context, stream(), &kCopy, /*mutates=*/true);
  if (context.copy(&context, &source, &target) != 0) faults.raise(kCopy);
}

void DeviceContext::copy_bytes(void* target, const void* source, Index bytes) const {
  is_cuda() ? cuda::copy_bytes(stream(), target, source, bytes)
            : void(std::memcpy(target, source, bytes));
}

void DeviceContext::clear(void* target, Index bytes) const {
  is_cuda() ? cuda::clear(stream(), target, bytes) : void(std::memset(target, 0, bytes));
}

void DeviceContext::upload(void* target, const void* host, Index bytes) const {
  is_cuda() ? cuda::upload(stream(), target, host, bytes) : copy_bytes(target, host, bytes);
}

void DeviceContext::download(void* host, const void* source, Index bytes) const {
  is_cuda() ? cuda::download(stream(), host, source, bytes) : copy_bytes(host, source, bytes);
}

void DeviceContext::synchronize() const {
  if (is_cuda()) cuda::synchronize(stream());
}

int DeviceContext::threads() const { return threads_ > 0 ? threads_ : num_threads(); }

OpsmithContext DeviceContext::raw(OpsmithReporter* reporter) const {
  return {
      .device = place_.device,
      .threads = threads(),
      .stream = nullptr,
      .cuda = nullptr,
      .reporter = reporter,
      .parallel_for =
          [](const OpsmithContext* self, Index count, Index cost, RangeFn body,
             const void* closure) { parallel_for(self->threads, count, cost, body, closure); },
      .allocate = [](const OpsmithContext*, Index bytes) -> void* {
        try {
          return memory::allocate(bytes);
        } catch (const std::exception&) {
          return nullptr;
        }
      },
      .release = [](const OpsmithContext*, void* block) { memory::release(block); },
      .copy =
          [](const OpsmithContext* self, const OpsmithTensor* source, const OpsmithTensor* target) {
            return serve(*self, [&] { copy_elements(*self, *source, *target); });
          },
      .map = run_map,
      .rows = run_rows,
      .call = call_from_kernel,
  };
}

std::string_view cpu_level() { return OPSMITH_CPU_LEVEL; }

bool cpu_supports(std::string_view level) { return runs_here(level); }

}  // namespace opsmith
