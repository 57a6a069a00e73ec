// How the feeds of a run reach its plan.
#include <algorithm>

#include "program/plan.h"

namespace opsmith {

std::span<const Feed> with_offsets(const Program& program, std::span<const Feed> feeds,
                                   Arena& arena) {
  std::size_t count = feeds.size();
  for (const Feed& feed : feeds) {
    const VarInfo& info = program.variables()[feed.variable];
    const std::size_t levels = feed.lod == nullptr ? 0 : feed.lod->size();
    enforce(levels == info.lod.size() || info.kind != VarKind::kData, "'", info.name,
            "' is declared with lod_level=", info.lod.size(), ", but its feed has ", levels,
            " levels of offsets", levels == 0 ? "; feed a LoDTensor, or a list of arrays" : "");
    if (info.kind == VarKind::kData) count += levels;
  }
  if (count == feeds.size()) return feeds;
  const std::span<Feed> all = arena.allocate<Feed>(count);
  auto next = std::ranges::copy(feeds, all.begin()).out;
  for (const Feed& feed : feeds) {
    const VarInfo& info = program.variables()[feed.variable];
    for (std::size_t level = 0; level < info.lod.size() && info.kind == VarKind::kData; ++level) {
      const std::vector<Index>& offsets = (*feed.lod)[level];
      const Index size = std::ssize(offsets);
      *next++ = {program.index(info.lod[level]),
                 {const_cast<Index*>(offsets.data()),  // NOLINT(*-const-cast): it is not writable.
                  arena.copy(&size, 1), nullptr, size, 1, kOpsmithInt64},
                 /*writable=*/false};
    }
  }
  return all;
}

bool Plan::fits(std::span<const Feed> feeds) const {
  return std::ranges::equal(feeds, inputs_, [](const Feed& feed, const Input& input) {
    return (feed.on_device != nullptr) == input.on_device &&
           feed.tensor.dtype == input.cell->type.dtype &&
           shape_of(feed.tensor) == shape_of(input.cell->type);
  });
}

void Plan::check_feed(std::span<const Feed> feeds, std::size_t index, Place place) const {
  const Feed& feed = feeds[index];
  const std::string& name = inputs_[index].name;
  if (feed.on_device != nullptr && feed.on_device->place() != place) {
    fail("the feed for '", name, "' is on ", feed.on_device->place().name(),
         ", but the executor is on ", place.name());
  }
  if (!schedule_->uses[feed.variable].updated) return;
  enforce(feed.writable && !may_overlap_itself(feed.tensor), "the feed for '", name,
          "' is updated in place, so it must be a writable array that needs no conversion and "
          "whose elements share no memory");
  for (std::size_t other = 0; other < feeds.size(); ++other) {
    enforce(other == index || !may_overlap(feed.tensor, feeds[other].tensor), "the feed for '",
            name, "' is updated in place, but overlaps that for '", inputs_[other].name, "'");
  }
}

// Dense memory on the run's device that holds the feed.
void* Plan::place_feed(const Feed& feed, Input& input, std::vector<Value>& copies,
                       const DeviceContext& context) {
  const OpsmithTensor& given = feed.tensor;
  const bool dense = given.strides == nullptr;
  if (context.is_cuda() && !input.on_device) {
    const void* host =
        dense ? given.data : copies.emplace_back(Value::of(Tensor::copy_of(given))).view.data;
    context.upload(at(input.stage), host, bytes_of(given));
    return at(input.stage);
  }
  if (input.on_device) {
    feed.on_device->use_on(context);
    const void* before = input.cell->value.view.data;
    input.moves = input.moves || !dense || (before != nullptr && before != given.data);
  }
  OpsmithTensor copy = input.cell->type;
  if (input.moves && input.stage != kNowhere) {
    copy.data = at(input.stage);
  } else if (dense) {
    return given.data;
  } else {
    copy = copies.emplace_back(Value::allocate(given, context)).view;
  }
  context.copy(given, copy);
  return copy.data;
}

void Plan::bind_feeds(std::span<const Feed> feeds, std::vector<Value>& copies,
                      const DeviceContext& context) {
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    if (schedule_->uses[feeds[i].variable].need != Need::kData) continue;
    check_feed(feeds, i, context.place());
    void* data = place_feed(feeds[i], inputs_[i], copies, context);
    if (std::exchange(inputs_[i].cell->value.view.data, data) != data) moved();
  }
}

// Writes each feed that was updated in a copy back to the caller.
void Plan::return_updates(std::span<const Feed> feeds, const DeviceContext& context) const {
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    if (!schedule_->uses[feeds[i].variable].updated) continue;
    const OpsmithTensor& used = inputs_[i].cell->value.view;
    if (used.data == feeds[i].tensor.data) continue;
    if (context.is_cuda() && !inputs_[i].on_device) {
      DeviceContext().copy(to_host(used, context).view(), feeds[i].tensor);
    } else {
      context.copy(used, feeds[i].tensor);
    }
  }
}

}  // namespace opsmith
