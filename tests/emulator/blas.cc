// The one product of cuBLAS that opsmith calls, as its documentation defines it.
#include <cublas_v2.h>

#include <algorithm>

#include "emulator.h"
#include "values.h"

struct cublasContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream;
};

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void*, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t turn_a, cublasOperation_t turn_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t a_pitch,
    long long a_stride, const void* b, cudaDataType b_type, int64_t b_pitch, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t c_pitch, long long c_stride,
    int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t) {
  using emulator::Values;
  const bool plain_a = turn_a == CUBLAS_OP_N;
  const bool plain_b = turn_b == CUBLAS_OP_N;
  if (a_pitch < std::max<int64_t>(plain_a ? m : k, 1) ||
      b_pitch < std::max<int64_t>(plain_b ? k : n, 1) || c_pitch < std::max<int64_t>(m, 1)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const cudaDataType scalars = compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
  const double scale = Values{alpha, scalars}[0];
  const double kept = Values{beta, scalars}[0];
  emulator::submit(handle->stream, [=] {
    for (int64_t index = 0; index < count * n * m; ++index) {
      const int64_t batch = index / (n * m);
      const int64_t col = index / m % n;
      const int64_t row = index % m;
      double total = 0;
      for (int64_t i = 0; i < k; ++i) {
        total +=
            Values{a,
                   a_type}[batch * a_stride + (plain_a ? i * a_pitch + row : row * a_pitch + i)] *
            Values{b, b_type}[batch * b_stride + (plain_b ? col * b_pitch + i : i * b_pitch + col)];
      }
      const Values out{c, c_type};
      const int64_t at = batch * c_stride + col * c_pitch + row;
      out.set(at, scale * total + (kept == 0 ? 0 : kept * out[at]));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
