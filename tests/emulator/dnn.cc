// The convolutions of cuDNN that opsmith calls, as its documentation defines them.
#include <array>
#include <vector>

#include "emulator.h"
#include "values.h"

namespace {

struct Descriptor {
  cudaStream_t stream;
  cudaDataType type;
  std::array<int, 4> dims;
  std::array<int, 2> padding, stride, dilation;
  int groups = 1;

  std::size_t size() const { return std::size_t{1} * dims[0] * dims[1] * dims[2] * dims[3]; }
  int index(int a, int b, int c, int d) const {
    return ((a * dims[1] + b) * dims[2] + c) * dims[3] + d;
  }
};

struct Operand {
  Descriptor shape;
  const void* data;
};

// Each product joins an element of x, of the filter and of out. `result` is one of the three.
int convolve(const Descriptor* handle, const Descriptor& window, std::array<Operand, 3> operands,
             int result, const void* beta) {
  const double kept =
      emulator::Values{beta, operands[0].shape.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F}[0];
  return emulator::submit(handle->stream, [=] {
    const auto& [x, filter, out] = operands;
    const auto value = [&](int which, int at) {
      return emulator::Values{operands[which].data, operands[which].shape.type}[at];
    };
    const auto [filters, channels, height, width] = filter.shape.dims;
    std::vector<double> totals(operands[result].shape.size());
    for (int at = 0; at < static_cast<int>(out.shape.size()); ++at) {
      const int plane = at / (out.shape.dims[2] * out.shape.dims[3]);
      const int top =
          at / out.shape.dims[3] % out.shape.dims[2] * window.stride[0] - window.padding[0];
      const int left = at % out.shape.dims[3] * window.stride[1] - window.padding[1];
      const int first = plane % filters / (filters / window.groups) * channels;
      for (int tap = 0; tap < channels * height * width; ++tap) {
        const int row = top + tap / width % height * window.dilation[0];
        const int col = left + tap % width * window.dilation[1];
        const bool padding = row < 0 || row >= x.shape.dims[2] || col < 0 || col >= x.shape.dims[3];
        if (padding && result == 0) continue;
        const std::array where{
            x.shape.index(plane / filters, first + tap / (height * width), row, col),
            filter.shape.index(plane % filters, 0, 0, tap), at};
        // The padding is zeros that are multiplied like any other element, so a NaN shows.
        const auto factor = [&](int which) {
          return padding && which == 0 ? 0 : value(which, where[which]);
        };
        totals[where[result]] += factor((result + 1) % 3) * factor((result + 2) % 3);
      }
    }
    const emulator::Values target{operands[result].data, operands[result].shape.type};
    for (int at = 0; at < std::ssize(totals); ++at)
      target.set(at, totals[at] + (kept == 0 ? 0 : kept * target[at]));
  });
}

Descriptor* as_descriptor(void* raw) { return static_cast<Descriptor*>(raw); }

int create(void** made) {
  *made = new Descriptor{};
  return 0;
}

int describe(Descriptor* tensor, int type, std::array<int, 4> dims) {
  tensor->type = type == 0   ? CUDA_R_32F
                 : type == 1 ? CUDA_R_64F
                 : type == 2 ? CUDA_R_16F
                             : CUDA_R_16BF;
  tensor->dims = dims;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter, readability-identifier-naming,
// bugprone-macro-parentheses)
#define DESCRIPTOR(kind)                                                  \
  int cudnnCreate##kind##Descriptor(void** made) { return create(made); } \
  int cudnnDestroy##kind##Descriptor(void* made) { return delete as_descriptor(made), 0; }

// No algorithm is offered, so the caller falls back on its own choice.
#define DIRECTION(kind, result, ...)                                                              \
  int cudnnGetConvolution##kind##Algorithm_v7(void*, void*, void*, void*, void*, int, int* count, \
                                              void*) {                                            \
    return *count = 0;                                                                            \
  }                                                                                               \
  int cudnnGetConvolution##kind##WorkspaceSize(void*, void*, void*, void*, void*, int,            \
                                               std::size_t* bytes) {                              \
    return *bytes = 0, 0;                                                                         \
  }                                                                                               \
  int cudnnConvolution##kind(void* handle, void*, void* a_shape, void* a_data, void* b_shape,     \
                             void* b_data, void* window, int, void*, std::size_t, void* beta,     \
                             void* c_shape, void* c_data) {                                       \
    const Operand a{*as_descriptor(a_shape), a_data};                                             \
    const Operand b{*as_descriptor(b_shape), b_data};                                             \
    const Operand c{*as_descriptor(c_shape), c_data};                                             \
    return convolve(as_descriptor(handle), *as_descriptor(window), {__VA_ARGS__}, result, beta);  \
  }

extern "C" {
DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
DIRECTION(Forward, 2, a, b, c)
DIRECTION(BackwardData, 0, c, a, b)
DIRECTION(BackwardFilter, 1, a, c, b)

int cudnnCreate(void** made) { return create(made); }
int cudnnSetStream(void* handle, cudaStream_t stream) {
  return as_descriptor(handle)->stream = stream, 0;
}
int cudnnSetConvolutionMathType(void*, int) { return 0; }
int cudnnSetConvolutionGroupCount(void* window, int groups) {
  return as_descriptor(window)->groups = groups, 0;
}
int cudnnSetTensor4dDescriptor(void* tensor, int, int type, int n, int c, int h, int w) {
  return describe(as_descriptor(tensor), type, {n, c, h, w});
}
int cudnnSetFilter4dDescriptor(void* tensor, int type, int, int n, int c, int h, int w) {
  return describe(as_descriptor(tensor), type, {n, c, h, w});
}
int cudnnSetConvolution2dDescriptor(void* raw, int pad_h, int pad_w, int stride_h, int stride_w,
                                    int dilation_h, int dilation_w, int, int) {
  Descriptor* window = as_descriptor(raw);
  window->padding = {pad_h, pad_w};
  window->stride = {stride_h, stride_w};
  window->dilation = {dilation_h, dilation_w};
  return 0;
}
}
// NOLINTEND(readability-named-parameter, readability-identifier-naming, bugprone-macro-parentheses)
