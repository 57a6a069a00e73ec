// A convolution and its two transposes, tile by tile. No dim may be zero. Every thread count gives
// the same bits, since only the shape decides the order of the additions.
#pragma once

#include "image/conv_patches.h"

namespace opsmith::kernels {

// With these, a tile's patches and results stay in the L2 cache.
inline constexpr Index kTileBytes = 2048;
inline constexpr Index kBlockTerms = 100;
inline constexpr Index kBlockFilters = 128;

template <typename T>
Index tile_pixels(const ConvShape& s, Index bytes = kTileBytes) {
  constexpr Index kMostPatchValues = Index{1} << 20;
  return least(bytes / Index{sizeof(Acc<T>)}, most(kMostPatchValues / s.taps(), 64));
}

inline Index block_channels(const ConvShape& s) {
  return even_piece(s.channels, most(kBlockTerms / s.taps(), 1));
}

// Copies the pixels of a tile, for `filters` filters, out of a tensor that is like the output.
template <typename T>
void gather_outputs(const ConvShape& s, const T* from, const Tile& tile, const Matrix<Acc<T>>& to) {
  const Strips strips = tile.strips(s);
  for (Index m = 0; m < to.rows; ++m) {
    simd::store(to.at(m, to.cols), Vector<T>(0));
    copy_strips(to.at(m, 0), from + m * s.out_pixels(), strips);
  }
}

template <typename T>
void convolve(const CpuContext& ctx, const ConvShape& s, const T* x, const Weights<Acc<T>>& weights,
              const Acc<T>* bias, T* out) {
  using A = Acc<T>;
  const Index threads = ctx.threads();
  const Tiling tiling(s, tile_pixels<T>(s), ceil_div(s.images * s.groups, threads));
  const Index tiles = tiling.batches() * s.groups * tiling.per_batch();
  // Where the tiles are too few to keep the threads evenly busy, they share the filters too.
  Index shares = ceil_div(s.filters, kBlockFilters);
  while (tiles * shares < 4 * threads && tiles * shares % threads != 0 && 16 * shares < s.filters) {
    ++shares;
  }
  const Index most_filters = ceil_div(s.filters, shares);
  const Index block = block_channels(s);
  const Index pixels = tiling.largest().pixels();
  const Index cost = gemm_cost(most_filters, s.channels * s.taps(), pixels);

  ctx.parallel_for(tiles * shares, cost, [&](Index begin, Index end) {
    const Patches<A> patches(ctx, s, tiling.largest(), block);
    const Scratch<Term> terms(ctx, block * s.taps());
    const Scratch<A*> rows(ctx, most_filters);
    const Scratch<A> staged(ctx, most_filters * padded_length<A>(pixels));
    for (Index item = begin; item < end; ++item) {
      const Index share = item % shares;
      const Index index = item / shares;
      const Index group = index / tiling.per_batch() % s.groups;
      const Tile tile =
          tiling.at(index / tiling.per_batch() / s.groups, index % tiling.per_batch());
      const Index first = s.filters * share / shares;
      const Index filters = s.filters * (share + 1) / shares - first;
      T* target = out + tile.offset(s) + (group * s.filters + first) * s.out_pixels();

      Matrix<A> sums{staged.data(), filters, tile.pixels(), padded_length<A>(pixels)};
      if constexpr (!kIsHalf<T>) {
        if (tile.is_dense(s)) sums = {target, filters, tile.pixels(), s.out_pixels()};
      }
      for (Index m = 0; m < filters; ++m) rows[m] = sums.at(m, 0);
      patches.each_run(tile, block, [&](Index c, Index tap, Index offset) {
        terms[c * s.taps() + tap] = {c * weights.channel + tap * weights.tap, offset};
      });
      for (Index c = 0; c < s.channels; c += block) {
        const Index channels = least(block, s.channels - c);
        patches.gather(x + (group * s.channels + c) * s.in_pixels(), tile, channels);
        multiply(TermProduct<A>{
            .a =
                weights.data + group * weights.group + first * weights.filter + c * weights.channel,
            .a_stride = weights.filter,
            .b = patches.data(),
            .terms = terms.data(),
            .depth = channels * s.taps(),
            .c_rows = rows.data(),
            .rows = filters,
            .cols = sums.cols,
            .accumulate = c > 0,
            .bias = bias == nullptr ? nullptr : bias + group * s.filters + first});
      }
      for (Index m = 0; m < filters && sums.data == staged.data(); ++m) {
        copy_strips(target + m * s.out_pixels(), sums.at(m, 0), tile.strips(s).reversed());
      }
    }
  });
}

// The gradient of the input, as the gradient of the patches, scattered back. Tiles of one image
// overlap there, so one thread takes them all, for some of the channels.
template <typename T>
void scatter_input_grad(const CpuContext& ctx, const ConvShape& s, const T* out_grad,
                        const Acc<T>* filter, Acc<T>* x_grad) {
  using A = Acc<T>;
  const Tiling tiling(s, tile_pixels<T>(s), s.images);
  const Index block = block_channels(s);
  const Index blocks = ceil_div(s.channels, block);
  const Index depth = s.channels * s.taps();
  const Index pixels = tiling.largest().pixels();
  const Index stride = padded_length<A>(pixels);
  const Index cost = tiling.per_batch() * gemm_cost(block * s.taps(), s.filters, pixels);

  ctx.parallel_for(tiling.batches() * s.groups * blocks, cost, [&](Index begin, Index end) {
    const Patches<A> patches(ctx, s, tiling.largest(), block);
    const Scratch<A*> runs(ctx, block * s.taps());
    const Scratch<Term> terms(ctx, s.filters);
    const Scratch<A> upstream(ctx, s.filters * stride);
    for (Index m = 0; m < s.filters; ++m) terms[m] = {m * depth, m * stride};
    for (Index item = begin; item < end; ++item) {
      const Index first = item % blocks * block;
      const Index channels = least(block, s.channels - first);
      const Index group = item / blocks % s.groups;
      A* target = x_grad + (group * s.channels + first) * s.in_pixels();
      for (Index index = 0; index < tiling.per_batch(); ++index) {
        const Tile tile = tiling.at(item / blocks / s.groups, index);
        if (index == 0) {
          fill_strips(target + tile.image * s.in_image(), 0, channels * s.in_pixels(), tile.images,
                      s.in_image());
        }
        if (item == begin || first == 0 || tiling.per_batch() > 1) {
          gather_outputs(s, out_grad + tile.offset(s) + group * s.filters * s.out_pixels(), tile,
                         {upstream.data(), s.filters, tile.pixels(), stride});
        }
        patches.each_run(tile, channels, [&](Index c, Index tap, Index at) {
          runs[c * s.taps() + tap] = patches.data() + at;
        });
        patches.clear(channels);
        multiply(TermProduct<A>{.a = filter + group * s.filters * depth + first * s.taps(),
                                .a_stride = 1,
                                .b = upstream.data(),
                                .terms = terms.data(),
                                .depth = s.filters,
                                .c_rows = runs.data(),
                                .rows = channels * s.taps(),
                                .cols = tile.pixels(),
                                .accumulate = true});
        patches.scatter(target, tile, channels);
      }
    }
  });
}

// The gradient of the filter is a sum over the tiles, which is taken in a few parts.
template <typename T>
class FilterGrad {
 public:
  using A = Acc<T>;

  explicit FilterGrad(const ConvShape& shape)
      : s_(shape),
        tiling_(shape, tile_pixels<T>(shape, 2 * kTileBytes), shape.images),
        tiles_(tiling_.batches() * tiling_.per_batch()),
        block_(block_channels(shape)),
        blocks_(ceil_div(shape.channels, block_)),
        filters_(even_piece(shape.filters, kBlockFilters / 2)),
        shares_(ceil_div(shape.filters, filters_)) {
    constexpr Index kTasks = 32;
    // So many tiles are added up one after another.
    constexpr Index kMostTiles = 256;
    const Index tasks = shape.groups * shares_ * blocks_;
    parts_ = least(most(kTasks / tasks, ceil_div(tiles_, kMostTiles)), tiles_);
  }

  Index parts() const { return parts_; }

  // Writes `parts()` tensors of the filter's shape, which add up to its gradient.
  void run(const CpuContext& ctx, const T* x, const T* out_grad, A* partial) const {
    const Index depth = s_.channels * s_.taps();
    const Index pixels = tiling_.largest().pixels();
    const Index stride = padded_length<A>(pixels);
    const Index cost = ceil_div(tiles_, parts_) * gemm_cost(filters_, pixels, block_ * s_.taps());
    ctx.parallel_for(parts_ * s_.groups * shares_ * blocks_, cost, [&](Index begin, Index end) {
      const Patches<A> patches(ctx, s_, tiling_.largest(), block_);
      const Scratch<Index> runs(ctx, block_ * s_.taps());
      const Scratch<A> upstream(ctx, filters_ * stride);
      for (Index item = begin; item < end;) {
        // The blocks of channels that follow each other here share a copy of the upstream tile.
        const Range blocks{item % blocks_, least(item % blocks_ + end - item, blocks_)};
        const Index first = item / blocks_ % shares_ * filters_;
        const Index filters = least(filters_, s_.filters - first);
        const Index group = item / blocks_ / shares_ % s_.groups;
        const Index part = item / blocks_ / shares_ / s_.groups;
        const Range tiles{tiles_ * part / parts_, tiles_ * (part + 1) / parts_};
        A* sums = partial + ((part * s_.groups + group) * s_.filters + first) * depth;
        for (Index index = tiles.begin; index < tiles.end; ++index) {
          const Tile tile = tiling_.at(index / tiling_.per_batch(), index % tiling_.per_batch());
          const T* from =
              out_grad + tile.offset(s_) + (group * s_.filters + first) * s_.out_pixels();
          const Matrix<const A> rows =
              outputs(from, tile, {upstream.data(), filters, tile.pixels(), stride});
          patches.each_run(tile, block_,
                           [&](Index c, Index tap, Index at) { runs[c * s_.taps() + tap] = at; });
          for (Index c = blocks.begin * block_; c < blocks.end * block_; c += block_) {
            const Index channels = least(block_, s_.channels - c);
            patches.gather(x + (group * s_.channels + c) * s_.in_pixels(), tile, channels);
            const Matrix<A> results{sums + c * s_.taps(), filters, channels * s_.taps(), depth};
            multiply(
                RunProduct<A>{rows, patches.data(), runs.data(), results, index > tiles.begin});
          }
        }
        item += blocks.size();
      }
    });
  }

 private:
  // The tile's part of the output gradient: where it lies if that will do, or else in `room`.
  Matrix<const A> outputs(const T* from, const Tile& tile, const Matrix<A>& room) const {
    if constexpr (!kIsHalf<T>) {
      if (tile.is_dense(s_) && blocks_ == 1) return {from, room.rows, room.cols, s_.out_pixels()};
    }
    gather_outputs(s_, from, tile, room);
    return {room.data, room.rows, room.cols, room.row_stride};
  }

  const ConvShape& s_;
  Tiling tiling_;
  Index tiles_;
  Index block_;
  Index blocks_;
  Index filters_;
  Index shares_;
  Index parts_;
};

}  // namespace opsmith::kernels
