#include "core/walk.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "core/device_context.h"
#include "core/error.h"
#include "core/thread_pool.h"
#include "opsmith/simd.h"

namespace opsmith {
namespace {

constexpr Index kN = simd::kLanes<double>;

template <typename T>
auto widened(const T* values) {
  return simd::cast<double>(simd::load<kN>(values));
}

// The strides of a tensor along the dims of `shape`, in the last places of `strides`.
void broadcast_strides(const Track& track, Span<Index> shape, int inner, Dims& strides) {
  OpsmithTensor tensor = *track.tensor;
  if (track.summed) tensor.strides = nullptr;
  Dims own{};
  get_strides(tensor, own.data());
  strides.fill(0);
  for (int back = 1; back <= tensor.rank - inner; ++back) {
    const Index dim = tensor.shape[tensor.rank - inner - back];
    if (dim == 1) continue;
    enforce(back <= shape.size() && dim == shape[shape.size() - back], "a value of shape ",
            shape_of(tensor), " does not broadcast against the others");
    strides[shape.size() - back] = own[tensor.rank - inner - back];
  }
}

}  // namespace

template <typename T>
void add_each(const T* values, Index count, double* totals) {
  Index i = 0;
  for (; i + kN <= count; i += kN) {
    simd::store(totals + i, simd::load<kN>(totals + i) + widened(values + i));
  }
  for (; i < count; ++i) totals[i] += values[i];
}

template <typename T>
double add_up(const T* values, Index count) {
  simd::Vec<double, kN> even(0.0);
  simd::Vec<double, kN> odd(0.0);
  Index i = 0;
  for (; i + 2 * kN <= count; i += 2 * kN) {
    even = even + widened(values + i);
    odd = odd + widened(values + i + kN);
  }
  double sum = simd::reduce_sum(even + odd);
  for (; i < count; ++i) sum += values[i];
  return sum;
}

template void add_each(const float*, Index, double*);
template void add_each(const double*, Index, double*);
template double add_up(const float*, Index);
template double add_up(const double*, Index);

Walk::Walk(const OpsmithContext& context, Span<Index> shape, std::span<Track> tracks, int inner)
    : context_(context), tracks_(tracks), size_(count_elements(shape)) {
  enforce(size_ >= 0 && shape.size() <= OPSMITH_MAX_RANK, "no value can have the shape ", shape);
  for (Track& track : tracks_) broadcast_strides(track, shape, inner, track.strides);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Index dim = shape[axis];
    if (dim == 1) continue;
    if (rank_ != 0 && std::ranges::all_of(tracks_, [&](const Track& track) {
          return track.strides[rank_ - 1] == track.strides[axis] * dim;
        })) {
      shape_[rank_ - 1] *= dim;
    } else {
      shape_[rank_++] = dim;
    }
    for (Track& track : tracks_) track.strides[rank_ - 1] = track.strides[axis];
  }
  if (rank_ == 0) shape_[rank_++] = 1;
}

void Walk::set_tile(int cut, Index step, Index cost) {
  cut_ = cut;
  step_ = std::max<Index>(step, 1);
  cost_ = cost;
  std::copy_n(shape_.begin(), cut_, grid_.begin());
  grid_[cut_] = (shape_[cut_] + step_ - 1) / step_;
  tiles_ = size_ == 0 ? 0 : count_elements({grid_.data(), cut_ + 1});
}

Walk::Tiles::Tiles(const Walk& walk, Index begin, Index end, Index part)
    : walk_(walk), left_(end - begin), part_(part) {
  std::fill_n(origins_.begin(), walk.tracks_.size(), 0);
  for (int depth = walk.cut_; depth >= 0 && begin != 0; --depth) {
    const int axis = walk.axis_at(depth);
    move(axis, begin % walk.grid_[axis]);
    begin /= walk.grid_[axis];
  }
}

// Sums are split among threads along the dim that needs the fewest private totals.
void Walk::choose_split(Index threads) {
  const Index wanted = std::clamp<Index>(tiles_ / (kParallelWork / (2 * cost_) + 1), 1, threads);
  const auto merit = [&](int axis) {
    Index shared = 0;
    for (const Track& track : tracks_) {
      if (track.summed && track.strides[axis] != 0) shared += track.tensor->size;
    }
    return std::pair(std::min(grid_[axis], 4 * wanted), shared);
  };
  for (int axis = 1; axis <= cut_ && wanted > 1; ++axis) {
    if (merit(axis) > merit(split_)) split_ = axis;
  }
  parts_ = std::clamp<Index>(grid_[split_], 1, wanted);
  for (Track& track : tracks_) track.copies = track.strides[split_] == 0 ? parts_ : 1;
}

memory::Block Walk::make_totals() {
  Index count = 0;
  for (const Track& track : tracks_) count += track.summed ? track.padded_size() * track.copies : 0;
  memory::Block block(memory::allocate(count * Index{sizeof(double)}));
  auto* next = static_cast<double*>(block.get());
  parallel_for(context_, count, 1,
               [&](Index begin, Index end) { std::fill(next + begin, next + end, 0.0); });
  for (Track& track : tracks_) {
    track.totals = next;
    next += track.summed ? track.padded_size() * track.copies : 0;
  }
  return block;
}

void Walk::store_totals(const Track& track) const {
  const OpsmithTensor& tensor = *track.tensor;
  const memory::Block staging(tensor.strides == nullptr ? nullptr
                                                        : memory::allocate(bytes_of(tensor)));
  OpsmithTensor dense = tensor;
  if (staging) dense.data = staging.get();
  dense.strides = nullptr;
  visit_dtype(dtype_of(tensor), [&]<typename T>(T /*unused*/) {
    if constexpr (kIsFloat<T>) {
      parallel_for(context_, track.padded_size() / kN, 4 * kN, [&](Index begin, Index end) {
        for (Index i = begin * kN; i < std::min(end * kN, tensor.size); i += kN) {
          auto total = simd::load<kN>(track.totals + i);
          for (Index copy = 1; copy < track.copies; ++copy) {
            total = total + simd::load<kN>(track.totals_of(copy) + i);
          }
          T* target = static_cast<T*>(dense.data) + i;
          i + kN <= tensor.size ? simd::store(target, total)
                                : simd::store(target, total, tensor.size - i);
        }
      });
    }
  });
  if (staging) copy_elements(context_, dense, tensor);
}

void Walk::run(void (*body)(const void*, Tiles&), const void* closure, bool serial) {
  memory::Block totals;
  if (std::ranges::any_of(tracks_, &Track::summed)) {
    choose_split(serial ? 1 : context_.threads);
    totals = make_totals();
  }
  std::atomic<bool> starved = false;
  const auto walk = [&](Index begin, Index end, Index part) {
    try {
      Tiles tiles(*this, begin, end, part);
      body(closure, tiles);
    } catch (const std::bad_alloc&) {
      starved = true;
    }
  };
  if (tiles_ != 0 && (serial || parts_ == 1)) {
    walk(0, tiles_, 0);
  } else if (parts_ == 0) {
    parallel_for(context_, tiles_, cost_, [&](Index begin, Index end) { walk(begin, end, 0); });
  } else if (tiles_ != 0) {
    const auto first = [&](Index part) {
      return grid_[split_] * part / parts_ * (tiles_ / grid_[split_]);
    };
    parallel_for(context_, parts_, kParallelWork, [&](Index begin, Index end) {
      for (Index part = begin; part < end; ++part) walk(first(part), first(part + 1), part);
    });
  }
  if (starved) throw std::bad_alloc();
  for (const Track& track : tracks_) {
    if (track.summed) store_totals(track);
  }
}

}  // namespace opsmith
