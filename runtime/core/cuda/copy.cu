// Copies between tensors of any layout.
#include <cstring>

#include "core/cuda/device.h"
#include "core/cuda/plan.h"
#include "core/fault.h"
#include "opsmith/cuda/elementwise.h"

namespace opsmith::cuda {
namespace {

// Matrices whose rows are dense in the source, and whose columns are in the target.
template <typename T>
struct Transpose {
  static constexpr int kTile = sizeof(T) == 8 ? 32 : 64;
  static constexpr int kRowsAtOnce = kThreads / kTile;

  const T* source;
  T* target;
  Index rows, cols;
  Index source_pitch, target_pitch;
  OpsmithCudaDims tiles;
  Index source_strides[OPSMITH_MAX_RANK];
  Index target_strides[OPSMITH_MAX_RANK];

  __device__ void operator()() const {
    __shared__ T tile[kTile][kTile + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
    const T* from = source;
    T* to = target;
    Index height = 0;
    Index width = 0;
    locate(tiles, block(), [&](int axis, Index at) {
      from += at * source_strides[axis];
      to += at * target_strides[axis];
      if (axis == 0) width = cols - at * kTile;
      if (axis == 1) height = rows - at * kTile;
    });
    const int x = thread() % kTile;
    OPSMITH_UNROLL()
    for (int i = 0; i < kTile; i += kRowsAtOnce) {
      const int y = i + thread() / kTile;
      if (y < height && x < width) tile[y][x] = from[y * source_pitch + x];
    }
    __syncthreads();
    OPSMITH_UNROLL()
    for (int i = 0; i < kTile; i += kRowsAtOnce) {
      const int y = i + thread() / kTile;
      if (y < width && x < height) to[y * target_pitch + x] = tile[x][y];
    }
  }
};

template <typename T>
bool transpose(const CudaContext& ctx, const OpsmithTensor& source, const OpsmithTensor& target) {
  constexpr Index kTile = Transpose<T>::kTile;
  Track tracks[] = {{&source, false, {}, nullptr, 0}, {&target, false, {}, nullptr, 0}};
  const Walk walk(ctx.raw(), shape_of(target), tracks, 0);
  const Dims& from = tracks[0].strides;
  const Dims& to = tracks[1].strides;
  const Index col = std::find(from.begin(), from.begin() + walk.rank(), 1) - from.begin();
  const Index row = std::find(to.begin(), to.begin() + walk.rank(), 1) - to.begin();
  if (row == col || most(row, col) == walk.rank()) return false;
  const Span<Index> shape = walk.shape();
  if (least(shape[row], shape[col]) < kTile / 4) return false;

  Transpose<T> kernel{static_cast<const T*>(source.data),
                      static_cast<T*>(target.data),
                      shape[row],
                      shape[col],
                      from[row],
                      to[col],
                      {},
                      {},
                      {}};
  Index blocks = 1;
  const auto add = [&](Index axis, Index step) {
    const int next = kernel.tiles.rank++;
    kernel.tiles.dims[next] = divisor(ceil_div(shape[axis], step));
    kernel.source_strides[next] = from[axis] * step;
    kernel.target_strides[next] = to[axis] * step;
    blocks *= kernel.tiles.dims[next].value;
  };
  add(col, kTile);
  add(row, kTile);
  for (Index axis = walk.rank() - 1; axis >= 0; --axis) {
    if (axis != row && axis != col) add(axis, 1);
  }
  ctx.launch({blocks}, kernel);
  return true;
}

struct Move {
  template <typename Pass>
  __device__ void operator()(Pass pass) const {
    pass.each([](auto& source, auto& target) { target.store_bits(source.load_bits()); });
  }
};

template <typename T>
void copy_as(const CudaContext& ctx, const OpsmithTensor& source, const OpsmithTensor& target) {
  if (transpose<Word<sizeof(T)>>(ctx, source, target)) return;
  map(ctx, Move{}, sdk::reads(In<T>(&source)), sdk::writes(Out<T>(&target)));
}

struct Bytes {
  char* target;
  int count;
  char bytes[256];
};

__global__ void write_bytes(const __grid_constant__ Bytes given) {
  if (thread() < given.count) given.target[thread()] = given.bytes[thread()];
}

}  // namespace

int copy(const OpsmithContext* context, const OpsmithTensor* source,
         const OpsmithTensor* target) noexcept {
  return serve(*context, [&] {
    const CudaContext ctx(*context);
    const Index item = item_size(dtype_of(*target));
    if (target->size == 0) return;
    if (item == 1) copy_as<std::int8_t>(ctx, *source, *target);
    if (item == 2) copy_as<Half>(ctx, *source, *target);
    if (item == 4) copy_as<std::int32_t>(ctx, *source, *target);
    if (item == 8) copy_as<std::int64_t>(ctx, *source, *target);
  });
}

bool upload_small(Stream stream, void* target, const void* source, Index bytes) {
  Bytes given{static_cast<char*>(target), static_cast<int>(bytes), {}};
  if (bytes > Index{sizeof(given.bytes)}) return false;
  std::memcpy(given.bytes, source, bytes);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(1);
  config.blockDim = dim3(sizeof(given.bytes));
  config.stream = native(stream);
  check(cudaLaunchKernelEx(&config, write_bytes, given), "copy to the device");
  return true;
}

}  // namespace opsmith::cuda
