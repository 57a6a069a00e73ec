// What one core can do at best. limits.py compiles this, and calls it from a thread on each core.
#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr std::size_t kVectorBytes = 32;
#else
constexpr std::size_t kVectorBytes = 16;
#endif

using Floats = float __attribute__((vector_size(kVectorBytes)));

// Keeps the compiler from dropping a write, or from turning a loop into memcpy.
void escape(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

template <typename Pass>
double passes_per_second(double seconds, const Pass& pass) {
  using Clock = std::chrono::steady_clock;
  pass();
  const auto started = Clock::now();
  // The clock is read ever less often, since that can take longer than a pass.
  for (long done = 0;;) {
    for (const long end = done + done / 4 + 1; done < end; ++done) pass();
    const double elapsed = std::chrono::duration<double>(Clock::now() - started).count();
    if (elapsed >= seconds) return static_cast<double>(done) / elapsed;
  }
}

}  // namespace

extern "C" {

// Which of these two is the faster depends on the size. Both take whole, aligned blocks of 256
// bytes.
[[gnu::visibility("default")]] double copies_by_memcpy(void* to, const void* from,
                                                       std::size_t bytes, double seconds) {
  return passes_per_second(seconds, [&] { escape(std::memcpy(to, from, bytes)); });
}

[[gnu::visibility("default")]] double copies_by_vectors(Floats* to, const Floats* from,
                                                        std::size_t bytes, double seconds) {
  return passes_per_second(seconds, [=] {
    for (std::size_t i = 0; i < bytes / kVectorBytes; i += 4) {
#pragma GCC unroll 4
      for (std::size_t j = 0; j < 4; ++j) to[i + j] = from[i + j];
      escape(to);
    }
  });
}

// In float32. There are enough separate chains to hide the latency of each multiply and add.
[[gnu::visibility("default")]] double flops_per_second(float factor, double seconds) {
  constexpr int kChains = 12;
  constexpr int kSteps = 4096;
  const double passes = passes_per_second(seconds, [=] {
    std::array<Floats, kChains> chains{};
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) chains[i] += static_cast<float>(i);
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Floats& chain : chains) chain = chain * factor + factor;
    }
    Floats total{};
#pragma GCC unroll 12
    for (const Floats& chain : chains) total += chain;
    escape(&total);
  });
  constexpr std::size_t kLanes = kVectorBytes / sizeof(float);
  return passes * 2 * kChains * kSteps * kLanes;
}

}  // extern "C"
