#include "program/profile.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "core/registry.h"

namespace opsmith {

std::vector<Profile::Entry> Profile::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_;
}

void Profile::add(const LeafOp& op, const std::shared_ptr<const void>& owner, double seconds) {
  const std::lock_guard lock(mutex_);
  const auto [found, added] = indices_.try_emplace(&op, entries_.size(), owner);
  if (added) {
    const bool builtin = op.op().library() == kBuiltinLibrary;
    entries_.push_back({builtin ? std::string(op.op().name()) : op.type(), op.heading()});
  }
  Entry& entry = entries_[found->second.first];
  ++entry.calls;
  entry.seconds += seconds;
}

std::string Profile::summary() const {
  std::vector<Entry> rows;
  Entry total{"total", ""};
  int width = 5;
  for (const Entry& entry : entries()) {
    auto row = std::ranges::find(rows, entry.type, &Entry::type);
    if (row == rows.end()) row = rows.insert(row, {entry.type, ""});
    for (Entry* sum : {&*row, &total}) {
      sum->calls += entry.calls;
      sum->seconds += entry.seconds;
    }
    width = std::max(width, static_cast<int>(entry.type.size()));
  }
  std::ranges::stable_sort(rows, std::greater(), &Entry::seconds);
  if (!rows.empty()) rows.push_back(total);

  std::ostringstream text;
  text.imbue(std::locale::classic());
  const auto line = [&](const auto& type, const auto&... columns) {
    text << std::left << std::setw(width) << type << std::right;
    ((text << std::setw(12) << columns), ...);
  };
  text << std::fixed << std::setprecision(2);
  line("op", "calls", "total ms", "us a call", "% of all");
  for (const Entry& row : rows) {
    text << "\n";
    line(row.type, row.calls, row.seconds * 1e3, row.seconds * 1e6 / static_cast<double>(row.calls),
         total.seconds > 0 ? 100 * row.seconds / total.seconds : 0.0);
  }
  return text.str();
}

}  // namespace opsmith
