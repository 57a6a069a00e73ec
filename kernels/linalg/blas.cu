#include "linalg/blas.cuh"

#include <cublas_v2.h>

#include <optional>

#include "opsmith/cuda/library.h"

namespace opsmith::kernels {
namespace {

template <typename T>
constexpr cudaDataType kBlasType = std::is_same_v<T, Half>       ? CUDA_R_16F
                                   : std::is_same_v<T, BFloat16> ? CUDA_R_16BF
                                   : std::is_same_v<T, float>    ? CUDA_R_32F
                                                                 : CUDA_R_64F;

// How cuBLAS, whose matrices lie by columns, is to read the transpose of one of ours.
struct Layout {
  cublasOperation_t turn;
  Index pitch;
};

template <typename T>
std::optional<Layout> layout_of(const Matrix<T>& m) {
  const auto pitch = [](const Matrix<T>& seen) {
    const Index given = seen.rows == 1 ? seen.cols : seen.row_stride;
    return (seen.cols == 1 || seen.col_stride == 1) && given >= seen.cols ? given : 0;
  };
  if (pitch(m) != 0) return Layout{CUBLAS_OP_N, pitch(m)};
  if (pitch(m.transposed()) != 0) return Layout{CUBLAS_OP_T, pitch(m.transposed())};
  return std::nullopt;
}

template <typename T>
bool runs_forwards(const Batch<const T>& batch) {
  for (Index back = 0; back < batch.rank; ++back) {
    if (batch.stride(back) < 0) return false;
  }
  return true;
}

// Calls body(batch) with a dense copy of it.
template <typename T, typename Body>
void with_dense(const CudaContext& ctx, const Batch<const T>& batch, const Body& body) {
  Index shape[OPSMITH_MAX_RANK + 2] = {};
  Index strides[OPSMITH_MAX_RANK + 2] = {};
  int rank = 0;
  const auto add = [&](Index dim, Index stride) { shape[rank] = dim, strides[rank++] = stride; };
  for (Index back = batch.rank - 1; back >= 0; --back) add(batch.dim(back), batch.stride(back));
  const Matrix<const T>& m = batch.matrix;
  if (m.rows != 1) add(m.rows, m.row_stride);
  if (m.cols != 1) add(m.cols, m.col_stride);
  const Index size = batch.tensor.size();
  const Scratch<T> memory(ctx, size);
  const auto dtype = static_cast<int>(kDType<T>);
  const OpsmithTensor dense{memory.data(), shape, nullptr, size, rank, dtype};
  ctx.copy({const_cast<T*>(m.data), shape, strides, size, rank, dtype}, dense);
  body(Batch<const T>{In<T>(&dense), batch.rank, {memory.data(), m.rows, m.cols}});
}

template <typename T>
class BlasProducts : Products<T> {
 public:
  using Products<T>::Products;

  // Whether cuBLAS can read the matrices, once the batch axes are folded into them.
  bool suits_a() const { return layout_of(a_).has_value(); }
  bool suits_b() const { return layout_of(b_).has_value(); }

  void run(const CudaContext& ctx, T* c, Index size) const {
    if (summed_.size() == 1) return multiply(ctx, kept_, c);
    // Each term of a sum gets a result of its own, so that all are rounded once.
    BatchAxes axes = kept_;
    for (BatchAxis axis : summed_.axes()) {
      axis.c = size * (axes.size() / kept_.size());
      axes.add(axis);
    }
    const Scratch<Acc<T>> terms(ctx, summed_.size() * size);
    multiply(ctx, axes, terms.data());
    const Index shape[] = {summed_.size(), size};
    ctx.reduce(kOpsmithReduceSum,
               {terms.data(), shape, nullptr, shape[0] * size, 2, static_cast<int>(kDType<Acc<T>>)},
               {c, shape + 1, nullptr, size, 1, static_cast<int>(kDType<T>)});
  }

 private:
  using Products<T>::a_;
  using Products<T>::b_;
  using Products<T>::kept_;
  using Products<T>::summed_;

  template <typename Result>
  void multiply(const CudaContext& ctx, const BatchAxes& axes, Result* c) const {
    static const cuda::LibraryFunction<decltype(cublasSetMathMode)> kSetMode(ctx, kOpsmithCublas,
                                                                             "cublasSetMathMode");
    static const cuda::LibraryFunction<decltype(cublasGemmStridedBatchedEx_64)> kGemm(
        ctx, kOpsmithCublas, "cublasGemmStridedBatchedEx_64");
    static const cuda::LibraryFunction<decltype(cublasSetWorkspace_v2)> kSetWorkspace(
        ctx, kOpsmithCublas, "cublasSetWorkspace_v2");
    auto* handle = static_cast<cublasHandle_t>(cuda::handle(ctx, kOpsmithCublas));
    kSetMode(ctx, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    // Left to itself, cuBLAS would allocate within a graph, which slows each replay.
    const Index bytes = least(most(256 * a_.rows * b_.cols * axes.size(), 1 << 20), 32 << 20);
    const Scratch<char> workspace(ctx, bytes);
    kSetWorkspace(ctx, handle, workspace.data(), bytes);
    const bool tf32 = std::is_same_v<T, float> && ctx.allow_tf32();
    const cublasComputeType_t compute = std::is_same_v<T, double> ? CUBLAS_COMPUTE_64F
                                        : tf32                    ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                  : CUBLAS_COMPUTE_32F;
    // The longest batch axis is done in one call, and a loop does the others.
    BatchAxis batch{1, 0, 0, 0};
    BatchAxes others;
    for (Index i = 0; i < axes.axes().size(); ++i) {
      BatchAxis axis = axes.axes()[i];
      if (axis.size > batch.size) std::swap(axis, batch);
      if (axis.size != 1) others.add(axis);
    }
    const Layout a = layout_of(a_).value();
    const Layout b = layout_of(b_).value();
    const Acc<T> one = 1;
    const Acc<T> zero = 0;
    for (Index i = 0; i < others.size(); ++i) {
      const BatchAxis at = others.at(i);
      kGemm(ctx, handle, b.turn, a.turn, b_.cols, a_.rows, a_.cols, &one, b_.data + at.b,
            kBlasType<T>, b.pitch, batch.b, a_.data + at.a, kBlasType<T>, a.pitch, batch.a, &zero,
            c + at.c, kBlasType<Result>, b_.cols, batch.c, batch.size, compute,
            CUBLAS_GEMM_DEFAULT);
    }
  }
};

}  // namespace

template <typename T>
void multiply_batches(const CudaContext& ctx, const Batch<const T>& a, const Batch<const T>& b,
                      const Batch<T>& c) {
  const Index size = c.tensor.size();
  if (size == 0) return;
  if (a.tensor.size() == 0 || b.tensor.size() == 0) return ctx.clear(c.matrix.data, size);
  const BlasProducts<T> products(a, b, c);
  if (!runs_forwards(a) || !products.suits_a()) {
    with_dense(ctx, a, [&](const Batch<const T>& dense) { multiply_batches(ctx, dense, b, c); });
  } else if (!runs_forwards(b) || !products.suits_b()) {
    with_dense(ctx, b, [&](const Batch<const T>& dense) { multiply_batches(ctx, a, dense, c); });
  } else {
    products.run(ctx, c.matrix.data, size);
  }
}

#define OPSMITH_INSTANTIATE(T)                                                                     \
  template void multiply_batches(const CudaContext&, const Batch<const T>&, const Batch<const T>&, \
                                 const Batch<T>&);
OPSMITH_INSTANTIATE(Half)
OPSMITH_INSTANTIATE(BFloat16)
OPSMITH_INSTANTIATE(float)
OPSMITH_INSTANTIATE(double)

}  // namespace opsmith::kernels
