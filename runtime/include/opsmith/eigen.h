// Lets kernels view their tensors as Eigen matrices and arrays.
#pragma once

// Eigen breaks across versions of nvcc, so a .cu file goes without it.
#ifndef OPSMITH_CUDA_UNIT

// Kernels get their threads from the context.
#ifndef EIGEN_DONT_PARALLELIZE
#define EIGEN_DONT_PARALLELIZE
#endif

#include <Eigen/Core>

#include "opsmith/args.h"
#include "opsmith/dtype.h"

namespace opsmith {

template <typename T>
struct EigenMaps {
  template <typename Plain>
  using Map = Eigen::Map<std::conditional_t<std::is_const_v<T>, const Plain, Plain>>;
  using Element = std::remove_const_t<T>;
  using Matrix = Map<Eigen::Matrix<Element, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
  using Array = Map<Eigen::Array<Element, Eigen::Dynamic, 1>>;

  static Matrix matrix(T* data, Index rows, Index cols) { return Matrix(data, rows, cols); }
  static Array array(T* data, Index size) { return Array(data, size); }
};

template <typename T>
struct HalfTraits : Eigen::NumTraits<float> {
  using Real = T;
  using NonInteger = T;
  using Literal = T;
  using Nested = T;
};

}  // namespace opsmith

template <>
struct Eigen::NumTraits<opsmith::Half> : opsmith::HalfTraits<opsmith::Half> {};
template <>
struct Eigen::NumTraits<opsmith::BFloat16> : opsmith::HalfTraits<opsmith::BFloat16> {};

#endif
