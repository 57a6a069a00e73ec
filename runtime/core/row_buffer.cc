#include "core/row_buffer.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/shuffles.h"
#include "core/walk.h"

namespace opsmith {
namespace {

// Calls move(rows, columns) for each four rows of the whole groups. Gives the rows done.
template <typename T, typename Move>
Index by_fours(const RowBlock& block, T* tensor, T* buffer, const Move& move) {
  const Index groups = block.rows / block.lanes;
  for (Index group = 0; group < groups; ++group, buffer += block.pitch) {
    for (Index lane = 0; lane < block.lanes; lane += 4, tensor += 4 * block.row_stride) {
      move(tensor, buffer + lane);
    }
  }
  return groups * block.lanes;
}

template <bool kGather, typename T>
Index transpose_whole_groups(const RowBlock block, T* tensor, T* buffer) {
  if (block.lanes % 4 != 0 || (block.stride != 1 && block.extent != 1)) return 0;
  if (block.extent >= 4) {
    return by_fours(block, tensor, buffer, [&](T* rows, T* columns) {
      for (Index next = 0; next < block.extent; next += 4) {
        const Index j = std::min(next, block.extent - 4);
        kGather
            ? transpose_four(rows + j, block.row_stride, columns + j * block.lanes, block.lanes)
            : transpose_four(columns + j * block.lanes, block.lanes, rows + j, block.row_stride);
      }
    });
  }
  if (block.row_stride != block.extent) return 0;
  const auto narrow = [&]<int kExtent>() {
    return by_fours(block, tensor, buffer, [&](T* rows, T* columns) {
      kGather ? transpose_narrow<4, kExtent>(rows, 4, columns, block.lanes)
              : transpose_narrow<kExtent, 4>(columns, block.lanes, rows, 4);
    });
  };
  return block.extent == 3   ? narrow.template operator()<3>()
         : block.extent == 2 ? narrow.template operator()<2>()
                             : narrow.template operator()<1>();
}

// Calls body(tensor offset, buffer offset) for each element of the rows from `first`.
template <typename Body>
void each_element(const RowBlock& block, Index first, const Body& body) {
  const Index step = block.across ? block.lanes : 1;
  for (Index row = first; row < block.rows; ++row) {
    const Index base = row / step * block.pitch + row % step;
    for (Index j = 0; j < block.extent; ++j)
      body(row * block.row_stride + j * block.stride, base + j * step);
  }
}

template <typename T>
void gather(const RowBlock& block, const T* source, T* buffer) {
  if (block.extent == 0) return;
  const Index done =
      block.across ? transpose_whole_groups<true>(block, const_cast<T*>(source), buffer) : 0;
  each_element(block, done, [&](Index from, Index to) { buffer[to] = source[from]; });
  if (!block.across) {
    for (T* row = buffer; row != buffer + block.rows * block.pitch; row += block.pitch) {
      std::fill(row + block.extent, row + block.pitch, row[block.extent - 1]);
    }
  } else if (const Index filled = block.rows % block.lanes; filled != 0) {
    T* column = buffer + block.rows / block.lanes * block.pitch;
    for (Index j = 0; j < block.extent; ++j, column += block.lanes) {
      std::fill(column + filled, column + block.lanes, column[filled - 1]);
    }
  }
}

template <typename T>
void scatter(const RowBlock& block, const T* buffer, T* target) {
  if (block.extent == 0) return;
  if (!block.across && block.stride == 1) {
    for (Index row = 0; row < block.rows; ++row) {
      std::copy_n(buffer + row * block.pitch, block.extent, target + row * block.row_stride);
    }
    return;
  }
  const Index done =
      block.across ? transpose_whole_groups<false>(block, target, const_cast<T*>(buffer)) : 0;
  each_element(block, done, [&](Index to, Index from) { target[to] = buffer[from]; });
}

template <typename T>
void add(const RowBlock& block, const T* buffer, double* totals) {
  if (block.across) {
    return each_element(block, 0, [&](Index to, Index from) { totals[to] += buffer[from]; });
  }
  for (Index row = 0; row < block.rows; ++row, buffer += block.pitch, totals += block.row_stride) {
    if (block.stride == 0) {
      *totals += add_up(buffer, block.extent);
    } else {
      add_each(buffer, block.extent, totals);
    }
  }
}

}  // namespace

void gather_rows(const RowBlock& block, Index item, const void* source, void* buffer) {
  visit_bits(item, [&]<typename T>(T /*unused*/) {
    gather(block, static_cast<const T*>(source), static_cast<T*>(buffer));
  });
}

void scatter_rows(const RowBlock& block, Index item, const void* buffer, void* target) {
  visit_bits(item, [&]<typename T>(T /*unused*/) {
    scatter(block, static_cast<const T*>(buffer), static_cast<T*>(target));
  });
}

void add_rows(const RowBlock& block, Index item, const void* buffer, double* totals) {
  if (item == sizeof(double)) return add(block, static_cast<const double*>(buffer), totals);
  add(block, static_cast<const float*>(buffer), totals);
}

}  // namespace opsmith
