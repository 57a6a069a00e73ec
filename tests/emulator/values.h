// Elements whose type is known only at run time.
#pragma once

#include <library_types.h>

#include "opsmith/dtype.h"

namespace emulator {

struct Values {
  const void* data;
  cudaDataType type;

  double operator[](std::int64_t i) const {
    double value = 0;
    visit([&](auto* typed) { value = typed[i]; });
    return value;
  }

  void set(std::int64_t i, double value) const {
    visit([&]<typename T>(T* typed) { typed[i] = static_cast<opsmith::Acc<T>>(value); });
  }

  template <typename Body>
  void visit(const Body& body) const {
    void* raw = const_cast<void*>(data);
    if (type == CUDA_R_32F) return body(static_cast<float*>(raw));
    if (type == CUDA_R_64F) return body(static_cast<double*>(raw));
    if (type == CUDA_R_16F) return body(static_cast<opsmith::Half*>(raw));
    body(static_cast<opsmith::BFloat16*>(raw));
  }
};

}  // namespace emulator
