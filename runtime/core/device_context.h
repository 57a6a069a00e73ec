// Where ops run, and what their kernels are given there.
#pragma once

#include <string>
#include <string_view>

#include "opsmith/abi.h"

namespace opsmith {

struct Place {
  OpsmithDevice device = kOpsmithCpu;

  // Takes "cpu". Any other name is a CheckError, as this build has kernels for no other device.
  static Place parse(std::string_view name);
  std::string name() const;
};

class DeviceContext {
 public:
  // With no count, it follows `num_threads()`.
  explicit DeviceContext(Place place = {}, int threads = 0) : place_(place), threads_(threads) {}

  Place place() const { return place_; }
  int threads() const;

  // What a kernel sees. Its faults go to `reporter`.
  OpsmithContext raw(OpsmithReporter* reporter) const;

 private:
  Place place_;
  int threads_;
};

// Calls body(begin, end), which must not throw, on the threads of `context`.
template <typename Body>
void parallel_for(const OpsmithContext& context, int64_t count, int64_t cost, const Body& body) {
  context.parallel_for(
      &context, count, cost,
      [](const void* closure, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(closure))(begin, end);
      },
      &body);
}

// The instruction set that this runtime was built for, such as "x86-64-v3".
std::string_view cpu_level();

bool cpu_supports(std::string_view level);

}  // namespace opsmith
