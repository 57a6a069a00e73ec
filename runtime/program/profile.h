// The time that runs spend in each op.
#pragma once

#include <mutex>
#include <unordered_map>

#include "program/operator.h"

namespace opsmith {

// It adds up all the runs that it is given to. Safe from any thread.
class Profile {
 public:
  struct Entry {
    std::string type;
    std::string text;  // As in the program's debug string.
    Index calls = 0;
    double seconds =
        0;  // For a loop: without the ops of its body, which have entries of their own.
  };

  // One for each op, in the order that they first finished.
  std::vector<Entry> entries() const;

  // A table of the types of op, slowest first.
  std::string summary() const;

  // `owner` keeps the operator alive, so that no other gets its address.
  void add(const LeafOp& op, const std::shared_ptr<const void>& owner, double seconds);

 private:
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::unordered_map<const LeafOp*, std::pair<std::size_t, std::shared_ptr<const void>>> indices_;
};

}  // namespace opsmith
