// Prints the largest error of each vector function, and exits with 1 if any is above 8 ULP.
//
// Usage: simd_sweep [stride [function]]
// It tries every stride-th float, and 2^27 / stride random doubles or pairs for power.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "../cpp/simd_reference.h"

namespace opsmith::simd::reference {
namespace {

constexpr std::uint64_t kFloats = std::uint64_t{1} << 32;
constexpr std::uint64_t kSamples = std::uint64_t{1} << 27;

struct Worst {
  double error = 0;
  double argument = 0;

  void note(double new_error, double new_argument) {
    if (new_error > error) *this = {new_error, new_argument};
  }

  bool report(const char* name, const char* type) const {
    std::printf("%-8s %s %6.2f ULP at %.17g\n", name, type, error, argument);
    std::fflush(stdout);
    return error <= kMaxUlp;
  }
};

template <typename T, typename Next>
Worst sweep(const Function<T>& function, std::uint64_t count, Next next) {
  Worst worst;
  for (std::uint64_t done = 0; done < count; done += kLanes<T>) {
    Vec<T, kLanes<T>> x{};
    for (int i = 0; i < kLanes<T>; ++i) x.raw[i] = next();
    const auto y = function.vector(x);
    for (int i = 0; i < kLanes<T>; ++i) worst.note(function.error(x[i], y[i]), x[i]);
  }
  return worst;
}

template <typename T>
Worst sweep_power(std::uint64_t count) {
  std::mt19937_64 random;
  Worst worst;
  for (std::uint64_t done = 0; done < count; done += kLanes<T>) {
    Vec<T, kLanes<T>> a{};
    Vec<T, kLanes<T>> b{};
    for (int i = 0; i < kLanes<T>; ++i) {
      a.raw[i] = argument<T>(random);
      b.raw[i] = exponent_for(a[i], random);
    }
    const auto y = power(a, b);
    for (int i = 0; i < kLanes<T>; ++i) {
      worst.note(ulp_error(y[i], std::pow(Wide<T>{a[i]}, Wide<T>{b[i]})), a[i]);
    }
  }
  return worst;
}

bool sweep_all(std::uint32_t stride, std::string_view only) {
  const auto wanted = [&](std::string_view name) { return only.empty() || only == name; };
  int swept = 0;
  bool passed = true;
  const auto report = [&](const Worst& worst, const char* name, const char* type) {
    ++swept;
    passed = worst.report(name, type) && passed;
  };
  for (const auto& function : functions<float>()) {
    if (!wanted(function.name)) continue;
    std::uint32_t pattern = 0;
    const auto next = [&] { return __builtin_bit_cast(float, pattern += stride); };
    report(sweep(function, kFloats / stride, next), function.name, "float32");
  }
  for (const auto& function : functions<double>()) {
    if (!wanted(function.name)) continue;
    std::mt19937_64 random;
    const auto next = [&] { return argument<double>(random); };
    report(sweep(function, kSamples / stride, next), function.name, "float64");
  }
  if (wanted("power")) {
    report(sweep_power<float>(kSamples / stride), "power", "float32");
    report(sweep_power<double>(kSamples / stride), "power", "float64");
  }
  if (swept == 0) std::fputs("simd_sweep: there is no function of that name\n", stderr);
  return passed && swept > 0;
}

}  // namespace
}  // namespace opsmith::simd::reference

int main(int argc, char** argv) {
  namespace reference = opsmith::simd::reference;
  const std::uint64_t stride = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1;
  if (argc > 3 || stride == 0 || stride > reference::kSamples) {
    std::fputs("usage: simd_sweep [stride [function]], with a stride from 1 to 2^27\n", stderr);
    return 2;
  }
  return reference::sweep_all(static_cast<std::uint32_t>(stride), argc > 2 ? argv[2] : "") ? 0 : 1;
}
