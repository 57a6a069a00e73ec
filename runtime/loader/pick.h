// A loader is a small shared object that any CPU can run. It stands in for <level>/<its own name>
// beside it, at the best of OPSMITH_LEVELS, so that no code for another CPU is so much as loaded.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>

#include "loader/levels.h"

namespace opsmith::loader {

// From the lowest up, which is also the order of their names.
constexpr std::array kBuilt{OPSMITH_LEVELS};

struct Choice {
  const char* level = nullptr;  // Null if this CPU can run none.
  std::string complaint;        // About OPSMITH_MAX_CPU_LEVEL, which was then ignored.
};

// A limit below all that were built gives the lowest of them.
inline Choice choose() {
  constexpr std::array<std::string_view, 4> kLimits{"x86-64", "x86-64-v2", "x86-64-v3",
                                                    "x86-64-v4"};
  const char* given = std::getenv("OPSMITH_MAX_CPU_LEVEL");
  std::string_view limit = given == nullptr || *given == '\0' ? kLimits.back() : given;
  Choice choice;
  if (std::find(kLimits.begin(), kLimits.end(), limit) == kLimits.end()) {
    choice.complaint = "OPSMITH_MAX_CPU_LEVEL is '" + std::string(limit) +
                       "', but must be x86-64-v2, x86-64-v3 or x86-64-v4";
    limit = kLimits.back();
  }
  for (const char* level : kBuilt) {
    if (runs_here(level) && (choice.level == nullptr || level <= limit)) choice.level = level;
  }
  return choice;
}

// Null on a failure, which dlerror describes. What it opens is never closed.
inline void* find(const char* level, const char* symbol) {
  Dl_info self{};
  dladdr(&kBuilt, &self);
  const std::unique_ptr<char, void (*)(void*)> real(realpath(self.dli_fname, nullptr), std::free);
  std::string path = real ? real.get() : self.dli_fname;
  path.insert(path.rfind('/') + 1, std::string(level) + "/");
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : dlsym(handle, symbol);
}

}  // namespace opsmith::loader
