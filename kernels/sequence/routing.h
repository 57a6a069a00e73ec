// Moves rows between a whole and the two sides into which a mask routes its sequences.
#pragma once

#include "common/bytes.h"
#include "common/segments.h"
#include "opsmith/args.h"

namespace opsmith::kernels {

class Routing {
 public:
  // For the whole's offsets. With none, each row is a sequence.
  template <typename I>
  Routing(const CpuContext& ctx, const In<bool>& mask, const In<I>& offsets) : Routing(ctx, mask) {
    lay_out([&](Index i) { return offsets ? Index{offsets[i + 1] - offsets[i]} : 1; });
  }

  // For the offsets of the sides, which have `true_count` sequences or rows on the true one.
  template <typename I>
  Routing(const CpuContext& ctx, const In<bool>& mask, const In<I>& true_offsets,
          const In<I>& false_offsets, Index true_count)
      : Routing(ctx, mask) {
    if (const Index set = count_true(); set != true_count) {
      ctx.fail("the mask has {} true entries, but in_true has {} {}",
               {set, true_count, true_offsets ? "sequences" : "rows"});
    }
    Index taken[2] = {};
    lay_out([&](Index i) {
      const In<I>& side = mask[i] ? true_offsets : false_offsets;
      const Index at = taken[mask[i] ? 1 : 0]++;
      return side ? Index{side[at + 1] - side[at]} : 1;
    });
  }

  Index count_true() const {
    Index set = 0;
    for (Index i = 0; i < count_; ++i) set += mask_[i] ? 1 : 0;
    return set;
  }

  // Where sequence i, or with i == count the end, is in the whole; and on one side.
  Index start(Index i) const { return starts_[i]; }
  Index start(Index i, bool side) const { return side ? trues_[i] : starts_[i] - trues_[i]; }

  // Between the whole and those of its sides that have data. The const ones are the source.
  template <typename Whole, typename Side>
  void move(const View<Whole>& whole, const View<Side>& on_true, const View<Side>& on_false) const {
    const auto bytes = [](const auto& view) { return static_cast<char*>(view.tensor().data); };
    move_bytes(bytes(whole), on_true ? bytes(on_true) : nullptr,
               on_false ? bytes(on_false) : nullptr,
               whole.extent(1, whole.rank()) * Index{sizeof(Whole)}, std::is_const_v<Whole>);
  }

 private:
  Routing(const CpuContext& ctx, const In<bool>& mask)
      : ctx_(ctx),
        mask_(mask.data()),
        count_(mask.size()),
        starts_(ctx, count_ + 1),
        trues_(ctx, count_ + 1) {}

  template <typename LengthOf>
  void lay_out(const LengthOf& length_of) {
    Index rows = starts_[0] = 0;
    Index trues = trues_[0] = 0;
    for (Index i = 0; i < count_; ++i) {
      const Index length = length_of(i);
      starts_[i + 1] = rows += length;
      trues_[i + 1] = trues += length * Index{mask_[i]};
    }
  }

  [[gnu::noinline]] void move_bytes(char* whole, char* on_true, char* on_false, Index width,
                                    bool splits) const {
    char* const sides[] = {on_false, on_true};
    for_each_run(ctx_, starts_.data(), count_, copy_cost(width),
                 [&](Index i, Index begin, Index end) {
                   char* side = sides[mask_[i] ? 1 : 0];
                   if (side == nullptr) return;
                   side += (start(i, mask_[i]) + begin - start(i)) * width;
                   char* own = whole + begin * width;
                   copy_bytes(splits ? side : own, splits ? own : side, (end - begin) * width);
                 });
  }

  const CpuContext& ctx_;
  const bool* mask_;
  Index count_;
  Scratch<Index> starts_;
  Scratch<Index> trues_;  // The rows before each sequence that go to the true side.
};

}  // namespace opsmith::kernels
