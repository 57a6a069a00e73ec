// The Python values that are given for variables, as feeds.
#pragma once

#include <nanobind/nanobind.h>

#include "program/plan.h"

namespace opsmith::python {

// Keeps alive what it views, for up to `most` values.
class FeedReader {
 public:
  FeedReader(std::size_t most, Arena& arena)
      : arena_(arena), held_(arena.allocate<nanobind::handle>(most)) {}
  FeedReader(const FeedReader&) = delete;
  ~FeedReader();

  // For a variable with a LoD, a list is its sequences.
  Feed view(int variable, const VarInfo& info, nanobind::handle object);

 private:
  Feed view_array(int variable, const VarInfo& info, nanobind::handle object);
  LoDTensor join(const VarInfo& info, nanobind::handle lists);
  nanobind::handle hold(nanobind::object object) { return held_[count_++] = object.release(); }

  Arena& arena_;
  std::span<nanobind::handle> held_;
  std::size_t count_ = 0;
};

}  // namespace opsmith::python
