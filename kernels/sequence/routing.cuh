// On the device: moves rows between a whole and the two sides into which a mask routes its
// sequences.
#pragma once

#include "common/indices.cuh"
#include "common/rows.cuh"

namespace opsmith::kernels {

// How much goes to the true side.
struct TrueCounts {
  Index sequences;
  Index rows;
};

class DeviceRouting {
 public:
  // For the whole's offsets. With none, each row is a sequence.
  DeviceRouting(const CudaContext& ctx, const In<bool>& mask, Indices offsets);

  // For the offsets of the sides. Checks that the mask has `true_count` true entries.
  DeviceRouting(const CudaContext& ctx, const In<bool>& mask, Indices true_offsets,
                Indices false_offsets, Index true_count);

  void expect_true_rows(Index rows) const;

  // On the device: for each sequence and for the end, the counts before it, and where it begins.
  const TrueCounts* before() const { return before_.data(); }
  Indices starts() const { return starts_; }

  // Between the whole and those of its sides that have data. The const ones are the source.
  template <typename Whole, typename Side>
  void move(const View<Whole>& whole, const View<Side>& on_true, const View<Side>& on_false) const {
    move_bytes(bytes_of(whole), bytes_of(on_true), bytes_of(on_false), whole.dim(0),
               whole.extent(1, whole.rank()) * Index{sizeof(Whole)}, std::is_const_v<Whole>);
  }

 private:
  void count_trues() const;
  void move_bytes(char* whole, char* on_true, char* on_false, Index rows, Index bytes,
                  bool splits) const;

  const CudaContext& ctx_;
  const bool* mask_;
  Index count_;
  Scratch<TrueCounts> before_;
  Scratch<Index> merged_starts_;
  Indices starts_;
};

}  // namespace opsmith::kernels
