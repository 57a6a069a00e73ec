// An open file or folder. Each failure is an Error that names the path and the system's reason.
#pragma once

#include <filesystem>
#include <string>

#include "core/error.h"

namespace opsmith {

using Path = std::filesystem::path;

class File {
 public:
  static File open(const Path& path);
  // For writing. Nothing of that name may exist.
  static File create(const Path& path);

  File(File&& other) noexcept;
  ~File();

  const Path& path() const { return path_; }
  Index size() const;

  void read(Index offset, void* data, Index bytes) const;
  std::string read(Index offset, Index bytes) const;
  // Reads the whole file for its CRC-32C.
  std::uint32_t checksum() const;

  void append(std::string_view bytes);
  // The CRC-32C of all that was appended.
  std::uint32_t appended_checksum() const { return appended_checksum_; }
  // Returns once what was written, or a folder's list of names, is on the disk.
  void sync() const;

  // Waits for the lock, and holds it until the file is closed. It does nothing on a file system
  // that has no locks.
  void lock(bool exclusive);

 private:
  File(const Path& path, int flags);
  [[noreturn]] void refuse(const char* action) const;

  Path path_;
  int descriptor_;
  bool locked_ = false;
  std::uint32_t appended_checksum_ = 0;
};

// Throws an Error that reads "path is damaged: reason".
template <typename... Parts>
[[noreturn]] void damaged(const Path& path, const Parts&... reason) {
  throw Error(cat(path.string(), " is damaged: ", reason...));
}

}  // namespace opsmith
