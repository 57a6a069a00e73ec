#include "program/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "program/checksum.h"

namespace opsmith {
namespace {

// Small enough to be in the cache still when it is summed.
constexpr Index kChunkBytes = 1 << 19;

template <typename Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

File::File(const Path& path, int flags)
    : path_(path),
      descriptor_(uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })) {
  if (descriptor_ < 0) refuse((flags & O_CREAT) != 0 ? "create" : "open");
}

File File::open(const Path& path) { return {path, O_RDONLY}; }

File File::create(const Path& path) { return {path, O_WRONLY | O_CREAT | O_EXCL}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      locked_(std::exchange(other.locked_, false)),
      appended_checksum_(other.appended_checksum_) {}

File::~File() {
  // Closing alone would leave the lock with any child that was forked meanwhile.
  if (locked_) flock(descriptor_, LOCK_UN);
  if (descriptor_ >= 0) close(descriptor_);
}

void File::refuse(const char* action) const {
  const std::string reason = std::generic_category().message(errno);
  throw Error(cat("cannot ", action, " ", path_.string(), ": ", reason));
}

Index File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) < 0) refuse("read");
  return status.st_size;
}

void File::read(Index offset, void* data, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const Index got = uninterrupted([&] {
      return pread(descriptor_, static_cast<char*>(data) + done, bytes - done, offset + done);
    });
    if (got < 0) refuse("read");
    if (got == 0) damaged(path_, "it ends after ", size(), " bytes");
    done += got;
  }
}

std::string File::read(Index offset, Index bytes) const {
  std::string text(bytes, '\0');
  read(offset, text.data(), bytes);
  return text;
}

std::uint32_t File::checksum() const {
  const Index total = size();
  std::uint32_t sum = 0;
  std::string chunk;
  for (Index offset = 0; offset < total; offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, total - offset));
    read(offset, chunk.data(), std::ssize(chunk));
    sum = crc32c(chunk, sum);
  }
  return sum;
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view chunk = bytes.substr(0, kChunkBytes);
    const Index put = uninterrupted([&] { return write(descriptor_, chunk.data(), chunk.size()); });
    if (put < 0) refuse("write");
    appended_checksum_ = crc32c(chunk.substr(0, put), appended_checksum_);
    bytes.remove_prefix(put);
  }
}

void File::sync() const {
  // EINVAL is from a file system that has no such thing, as some have not for folders.
  if (uninterrupted([&] { return fsync(descriptor_); }) < 0 && errno != EINVAL) refuse("write");
}

void File::lock(bool exclusive) {
  locked_ = uninterrupted([&] { return flock(descriptor_, exclusive ? LOCK_EX : LOCK_SH); }) == 0;
}

}  // namespace opsmith
