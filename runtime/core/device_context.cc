#include "core/device_context.h"

#include <new>

#include "core/allocator.h"
#include "core/call.h"
#include "core/error.h"
#include "core/map.h"
#include "core/rows.h"
#include "core/thread_pool.h"
#include "opsmith/cpu_level.h"

namespace opsmith {

Place Place::parse(std::string_view name) {
  enforce(name == "cpu", "the device is '", name, "', but this build of opsmith has only 'cpu'");
  return {};
}

std::string Place::name() const { return device == kOpsmithCpu ? "cpu" : "cuda"; }

int DeviceContext::threads() const { return threads_ > 0 ? threads_ : num_threads(); }

OpsmithContext DeviceContext::raw(OpsmithReporter* reporter) const {
  return {
      .device = place_.device,
      .threads = threads(),
      .stream = nullptr,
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
      .map = run_map,
      .rows = run_rows,
      .call = call_from_kernel,
  };
}

std::string_view cpu_level() { return OPSMITH_CPU_LEVEL; }

bool cpu_supports(std::string_view level) {
#if defined(__x86_64__)
  const bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  return level == "x86-64" || (level == "x86-64-v2" && v2) || (level == "x86-64-v3" && v3) ||
         (level == "x86-64-v4" && v4);
#else
  return level == cpu_level();
#endif
}

}  // namespace opsmith
