#include "python/binding/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

namespace opsmith::python {
namespace {

constexpr Index kBand = 4096;

// Runs of pages, each followed by one that cannot be touched. They are kept, since mapping them
// costs more than most probes do.
class Pages {
 public:
  std::span<std::byte> take(std::size_t wanted) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t bytes = std::bit_ceil(std::max(wanted, page));
    const std::lock_guard lock(mutex_);
    if (const auto kept = free_.extract(bytes)) return {kept.mapped(), bytes};
    void* start = mmap(nullptr, bytes + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    return {static_cast<std::byte*>(start), bytes};
  }

  void give(std::span<std::byte> pages) {
    const std::lock_guard lock(mutex_);
    free_.emplace(pages.size(), pages.data());
  }

 private:
  std::mutex mutex_;
  std::multimap<std::size_t, std::byte*> free_;
};

Pages pool;

}  // namespace

Guarded::Guarded(Index bytes, Index alignment, Style style) {
  const Index padded = (bytes + alignment - 1) / alignment * alignment;
  const Index size = kBand + padded + (style.fenced ? 0 : kBand);
  pages_ = pool.take(size);
  whole_ = pages_.last(size);
  bytes_ = whole_.subspan(kBand, bytes);
  std::ranges::fill(whole_, style.poison);
}

Guarded::~Guarded() { pool.give(pages_); }

std::byte* Guarded::lend(const DeviceContext& context) {
  lent_.assign(whole_.begin(), whole_.end());
  if (!context.is_cuda()) return data();
  const Index size = std::ssize(whole_);
  on_device_ = Tensor(DType::kUInt8, {&size, 1}, context);
  context.upload(on_device_.view().data, whole_.data(), size);
  return static_cast<std::byte*>(on_device_.view().data) + kBand;
}

void Guarded::take_back(const DeviceContext& context) const {
  if (on_device_.defined())
    context.download(whole_.data(), on_device_.view().data, std::ssize(whole_));
}

bool Guarded::changed(const std::byte* begin, const std::byte* end) const {
  return std::memcmp(begin, lent_.data() + (begin - whole_.data()), end - begin) != 0;
}

const char* Guarded::broken_band() const {
  if (changed(data() + bytes_.size(), whole_.data() + whole_.size())) return "after";
  return changed(whole_.data(), data()) ? "before" : nullptr;
}

bool Guarded::bytes_changed() const { return changed(data(), data() + bytes_.size()); }

}  // namespace opsmith::python
