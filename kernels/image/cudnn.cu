#include "image/cudnn.cuh"

#include <map>
#include <memory>
#include <tuple>

#include "opsmith/cuda/library.h"

namespace opsmith::kernels {
namespace {

constexpr int kNchw = 0;
constexpr int kCrossCorrelation = 1;
constexpr int kTensorOpMath = 1;
constexpr int kFmaMath = 3;
constexpr std::size_t kMostWorkspace = std::size_t{1} << 30;

int cudnn_type(DType dtype) {
  return dtype == DType::kFloat32   ? 0
         : dtype == DType::kFloat64 ? 1
         : dtype == DType::kFloat16 ? 2
                                    : 9;
}

// cudnnConvolutionFwdAlgoPerf_t, and its twins for the gradients.
struct Candidate {
  int algorithm;
  int status;
  float time;
  std::size_t workspace;
  int is_deterministic;
  int math;
  int reserved[3];
};

struct Direction {
  const char* rank;
  const char* measure;
  const char* run;
  // A bit for each algorithm that is as accurate as a plain sum, and keeps a NaN where it belongs.
  unsigned exact;
  int fallback;
};

constexpr Direction kDirections[] = {
    {"cudnnGetConvolutionForwardAlgorithm_v7", "cudnnGetConvolutionForwardWorkspaceSize",
     "cudnnConvolutionForward", 0b111, 0},
    {"cudnnGetConvolutionBackwardDataAlgorithm_v7", "cudnnGetConvolutionBackwardDataWorkspaceSize",
     "cudnnConvolutionBackwardData", 0b10, 1},
    {"cudnnGetConvolutionBackwardFilterAlgorithm_v7",
     "cudnnGetConvolutionBackwardFilterWorkspaceSize", "cudnnConvolutionBackwardFilter", 0b10, 1},
};

template <typename... Parameters>
auto function(const CudaContext& ctx, const char* name) {
  return cuda::LibraryFunction<int(Parameters...)>(ctx, kOpsmithCudnn, name);
}

template <typename... Arguments>
void call(const CudaContext& ctx, const char* name, Arguments... arguments) {
  function<Arguments...>(ctx, name)(ctx, arguments...);
}

using Descriptor = std::shared_ptr<void>;

Descriptor create(const CudaContext& ctx, const char* creator, const char* destroyer) {
  const auto destroy = function<void*>(ctx, destroyer);
  void* raw = nullptr;
  call(ctx, creator, &raw);
  return {raw, [destroy](void* made) { destroy.status(made); }};
}

int narrow(const CudaContext& ctx, Index size) {
  if (size > INT32_MAX) ctx.fail("cuDNN takes no size over 2147483647, but one is {}", {size});
  return static_cast<int>(size);
}

// All that is settled for one convolution. Each direction takes two descriptors, and gives a third.
class Plan {
 public:
  Plan(const CudaContext& ctx, const Convolution& shape, ConvResult result)
      : direction_(kDirections[static_cast<int>(result)]),
        run_(ctx, kOpsmithCudnn, direction_.run) {
    const int type = cudnn_type(shape.dtype);
    const auto tensor = [&](const std::array<Index, 4>& dims) {
      Descriptor made = create(ctx, "cudnnCreateTensorDescriptor", "cudnnDestroyTensorDescriptor");
      narrow(ctx, dims[0] * dims[1] * dims[2] * dims[3]);
      call(ctx, "cudnnSetTensor4dDescriptor", made.get(), kNchw, type, narrow(ctx, dims[0]),
           narrow(ctx, dims[1]), narrow(ctx, dims[2]), narrow(ctx, dims[3]));
      return made;
    };
    const Descriptor filter =
        create(ctx, "cudnnCreateFilterDescriptor", "cudnnDestroyFilterDescriptor");
    call(ctx, "cudnnSetFilter4dDescriptor", filter.get(), type, kNchw, narrow(ctx, shape.filter[0]),
         narrow(ctx, shape.filter[1]), narrow(ctx, shape.filter[2]), narrow(ctx, shape.filter[3]));
    tensors_ = in_order(result, tensor(shape.x), filter, tensor(shape.out));
    window_ = create(ctx, "cudnnCreateConvolutionDescriptor", "cudnnDestroyConvolutionDescriptor");
    call(ctx, "cudnnSetConvolution2dDescriptor", window_.get(), narrow(ctx, shape.padding[0]),
         narrow(ctx, shape.padding[1]), narrow(ctx, shape.stride[0]), narrow(ctx, shape.stride[1]),
         narrow(ctx, shape.dilation[0]), narrow(ctx, shape.dilation[1]), kCrossCorrelation,
         cudnn_type(shape.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32));
    call(ctx, "cudnnSetConvolutionGroupCount", window_.get(), narrow(ctx, shape.groups));
    const bool is_strict = shape.dtype == DType::kFloat32 && !ctx.allow_tf32();
    call(ctx, "cudnnSetConvolutionMathType", window_.get(), is_strict ? kFmaMath : kTensorOpMath);
    choose(ctx);
  }

  template <typename T>
  static std::array<T, 3> in_order(ConvResult result, const T& x, const T& filter, const T& out) {
    if (result == ConvResult::kOut) return {x, filter, out};
    return result == ConvResult::kXGrad ? std::array{filter, out, x} : std::array{x, out, filter};
  }

  template <typename Scalar>
  void run(const CudaContext& ctx, const std::array<const void*, 3>& data, bool accumulate) const {
    const Scalar one = 1;
    const Scalar kept = accumulate ? 1 : 0;
    const Scratch<char> workspace(ctx, static_cast<Index>(workspace_));
    run_(ctx, cuda::handle(ctx, kOpsmithCudnn), &one, tensors_[0].get(), data[0], tensors_[1].get(),
         data[1], window_.get(), algorithm_, workspace.data(), workspace_, &kept, tensors_[2].get(),
         data[2]);
  }

 private:
  void choose(const CudaContext& ctx) {
    void* handle = cuda::handle(ctx, kOpsmithCudnn);
    const auto measure =
        function<void*, void*, void*, void*, void*, int, std::size_t*>(ctx, direction_.measure);
    const auto try_out = [&](int algorithm) {
      algorithm_ = algorithm;
      return measure.status(handle, tensors_[0].get(), tensors_[1].get(), window_.get(),
                            tensors_[2].get(), algorithm, &workspace_);
    };
    std::array<Candidate, 16> ranked{};
    int count = 0;
    call(ctx, direction_.rank, handle, tensors_[0].get(), tensors_[1].get(), window_.get(),
         tensors_[2].get(), static_cast<int>(ranked.size()), &count, ranked.data());
    for (const Candidate& each : Span<Candidate>(ranked.data(), count)) {
      const bool is_exact = (direction_.exact >> each.algorithm & 1U) != 0;
      if (each.status == 0 && is_exact && try_out(each.algorithm) == 0 &&
          workspace_ <= kMostWorkspace)
        return;
    }
    if (const int status = try_out(direction_.fallback)) {
      ctx.fail("cuDNN has no deterministic algorithm for these shapes: status {}", {status});
    }
  }

  const Direction& direction_;
  cuda::LibraryFunction<int(void*, const void*, void*, const void*, void*, const void*, void*, int,
                            void*, std::size_t, const void*, void*, const void*)>
      run_;
  std::array<Descriptor, 3> tensors_;
  Descriptor window_;
  int algorithm_ = 0;
  std::size_t workspace_ = 0;
};

}  // namespace

void convolve(const CudaContext& ctx, const Convolution& convolution, ConvResult result,
              const void* x, const void* filter, const void* out, bool accumulate) {
  constexpr std::size_t kMostPlans = 1024;
  static thread_local std::map<std::tuple<Convolution, ConvResult, int, bool>, Plan> plans;
  if (plans.size() == kMostPlans) plans.clear();
  const std::tuple key(convolution, result, ctx.device().index, ctx.allow_tf32());
  const Plan& plan = plans.try_emplace(key, ctx, convolution, result).first->second;
  const auto data = Plan::in_order(result, x, filter, out);
  convolution.dtype == DType::kFloat64 ? plan.run<double>(ctx, data, accumulate)
                                       : plan.run<float>(ctx, data, accumulate);
}

}  // namespace opsmith::kernels
