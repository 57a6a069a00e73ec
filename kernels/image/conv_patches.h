// Cuts a convolution into tiles of output pixels, and lays out what the filters read for a tile.
#pragma once

#include "image/conv_products.h"
#include "image/strips.h"
#include "image/window.h"

namespace opsmith::kernels {

struct ConvShape {
  Index images;
  Index groups;
  Index channels;  // Of one group, as are the filters.
  Index filters;
  WindowAxis y;
  WindowAxis x;

  Index taps() const { return y.taps * x.taps; }
  Index in_pixels() const { return y.size * x.size; }
  Index out_pixels() const { return y.out * x.out; }
  PlaneShape planes() const { return {images * groups, y, x}; }
  Index in_image() const { return groups * channels * in_pixels(); }
  Index out_image() const { return groups * filters * out_pixels(); }
};

// Where the filters' weights lie. The strides may be negative.
template <typename A>
struct Weights {
  const A* data;
  Index group, filter, channel, tap;
};

// A box of output pixels. They are numbered by row, then image, then column, so that small images
// stand side by side and fill whole vectors together.
struct Tile {
  Index image, images;
  Index row, rows;
  Index col, cols;

  Index line() const { return images * cols; }
  Index pixels() const { return rows * line(); }

  // Where it starts in the output, for the first filter.
  Index offset(const ConvShape& s) const { return image * s.out_image() + row * s.x.out + col; }

  // Whether the output holds its pixels in that order.
  bool is_dense(const ConvShape& s) const { return images == 1 && (rows == 1 || cols == s.x.out); }

  // The copy of one filter's pixels from the output into that order.
  Strips strips(const ConvShape& s) const {
    if (is_dense(s)) return {pixels()};
    return {cols, 1, {images, cols, s.out_image()}, {rows, line(), s.x.out}};
  }
};

class Tiling {
 public:
  // A tile has at most about `pixels` pixels, of at most `most_images` images.
  Tiling(const ConvShape& s, Index pixels, Index most_images) : shape_(s) {
    constexpr Index kWholePanels = 64;
    const Index fitting = least(pixels / s.out_pixels(), most_images);
    largest_.images = even_piece(s.images, most(fitting, 1));
    largest_.cols = least(round_up(even_piece(s.x.out, pixels), kWholePanels), s.x.out);
    largest_.rows = even_piece(s.y.out, most(pixels / largest_.cols, 1));
    across_ = ceil_div(s.x.out, largest_.cols);
    per_batch_ = across_ * ceil_div(s.y.out, largest_.rows);
    batches_ = ceil_div(s.images, largest_.images);
  }

  const Tile& largest() const { return largest_; }
  Index batches() const { return batches_; }
  Index per_batch() const { return per_batch_; }

  Tile at(Index batch, Index index) const {
    const Index image = batch * largest_.images;
    const Index row = index / across_ * largest_.rows;
    const Index col = index % across_ * largest_.cols;
    return {image, least(largest_.images, shape_.images - image),
            row,   least(largest_.rows, shape_.y.out - row),
            col,   least(largest_.cols, shape_.x.out - col)};
  }

 private:
  const ConvShape& shape_;
  Tile largest_{};
  Index across_;
  Index per_batch_;
  Index batches_;
};

// For some channels, the input that each tap meets at each pixel of a tile, as one dense run.
//
// That is im2col, but with a copy only for each column of the filter: the taps of a column read
// the same plane, starting some lines apart. With a stride, they take turns among a few planes.
template <typename A>
class Patches {
 public:
  Patches(const CpuContext& ctx, const ConvShape& shape, const Tile& largest, Index channels)
      : shape_(shape),
        sharing_(sharing(shape.y, largest.rows)),
        plane_(padded_length<A>(lines(largest, 0) * largest.line())),
        channel_(shape.x.taps * sharing_.planes * plane_),
        memory_(ctx, channels * channel_) {}

  A* data() const { return memory_.data(); }

  // Calls body(channel, tap, offset) with the start of each run, in the order of a filter.
  template <typename Body>
  void each_run(const Tile& tile, Index channels, const Body& body) const {
    for (Index ky = 0; ky < shape_.y.taps; ++ky) {
      const Index first =
          ky % sharing_.planes * plane_ + ky / sharing_.planes * sharing_.advance * tile.line();
      for (Index c = 0; c < channels; ++c) {
        for (Index kx = 0; kx < shape_.x.taps; ++kx) {
          body(c, ky * shape_.x.taps + kx, first + c * channel_ + kx * sharing_.planes * plane_);
        }
      }
    }
  }

  // `x` is the first of the channels in the first image of all.
  template <typename T>
  void gather(const T* x, const Tile& tile, Index channels) const {
    const Index line = tile.line();
    each_plane(tile, [&](const Plane& plane) {
      const auto& [rows, cols] = plane.inside;
      for (Index c = 0; c < channels; ++c) {
        A* to = data() + c * channel_ + plane.offset;
        A* body = to + rows.begin * line;
        if (rows.begin > 0) fill_strips(to, 0, rows.begin * line);
        // The products read whole vectors, and junk could be slow to multiply.
        fill_strips(to + rows.end * line, 0, (plane.lines - rows.end) * line + simd::kLanes<A>);
        const Index count = rows.size() * tile.images;
        if (cols.begin > 0) fill_strips(body, 0, cols.begin, count, tile.cols);
        if (cols.end < tile.cols) {
          fill_strips(body + cols.end, 0, tile.cols - cols.end, count, tile.cols);
        }
        if (count == 0 || cols.size() == 0) continue;
        copy_strips(body + cols.begin, x + c * shape_.in_pixels() + plane.source, plane.strips);
      }
    });
  }

  void clear(Index channels) const { __builtin_memset(data(), 0, channels * channel_ * sizeof(A)); }

  // The transpose of `gather`: adds each element to the one that it stands for.
  void scatter(A* x, const Tile& tile, Index channels) const {
    each_plane(tile, [&](const Plane& plane) {
      const auto& [rows, cols] = plane.inside;
      if (rows.size() == 0 || cols.size() == 0) return;
      const A* from = data() + plane.offset + rows.begin * tile.line() + cols.begin;
      for (Index c = 0; c < channels; ++c) {
        add_strips(x + c * shape_.in_pixels() + plane.source, from + c * channel_,
                   plane.strips.reversed());
      }
    });
  }

 private:
  // Tap `k` of a column reads plane `k % planes`, from line `k / planes * advance` on.
  struct Sharing {
    Index planes;
    Index advance;
  };

  struct Plane {
    Index offset;
    Index lines;
    struct {
      Range rows, cols;
    } inside;      // What is not padding.
    Index source;  // Where that starts in the input.
    Strips strips;
  };

  static Sharing sharing(const WindowAxis& y, Index rows) {
    for (Index planes = 1; planes < y.taps; ++planes) {
      const Index distance = planes * y.dilation;
      if (distance % y.stride == 0 && distance / y.stride < rows) {
        return {planes, distance / y.stride};
      }
    }
    return {y.taps, 0};
  }

  Index lines(const Tile& tile, Index plane) const {
    return tile.rows + (shape_.y.taps - 1 - plane) / sharing_.planes * sharing_.advance;
  }

  template <typename Body>
  void each_plane(const Tile& tile, const Body& body) const {
    const WindowAxis& y = shape_.y;
    const WindowAxis& x = shape_.x;
    for (Index turn = 0; turn < sharing_.planes; ++turn) {
      const Index count = lines(tile, turn);
      const Range rows = inside(y.source(tile.row, turn), y.stride, count, y.size);
      for (Index kx = 0; kx < x.taps; ++kx) {
        const Range cols = inside(x.source(tile.col, kx), x.stride, tile.cols, x.size);
        const Index source = tile.image * shape_.in_image() +
                             y.source(tile.row + rows.begin, turn) * x.size +
                             x.source(tile.col + cols.begin, kx);
        const Strips strips{cols.size(),
                            x.stride,
                            {tile.images, tile.cols, shape_.in_image()},
                            {rows.size(), tile.line(), y.stride * x.size}};
        body(Plane{(kx * sharing_.planes + turn) * plane_, count, {rows, cols}, source, strips});
      }
    }
  }

  const ConvShape& shape_;
  Sharing sharing_;
  Index plane_;
  Index channel_;
  Scratch<A> memory_;
};

}  // namespace opsmith::kernels
