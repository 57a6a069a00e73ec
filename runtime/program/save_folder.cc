// A file system renames one file at a time, so a save is replaced in three steps:
//
//   1. The new weights get a hidden name that is made from their checksum.
//   2. The new program replaces the old. It holds that checksum, so this step is the switch.
//   3. The new weights replace the old.
//
// A reader looks under the hidden name first, in case the writer stopped between 2 and 3.
#include "program/save_folder.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <random>

#include "program/checksum.h"

namespace opsmith {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProgramFile = "program.pb";
constexpr const char* kWeightsFile = "weights.safetensors";
constexpr const char* kMagic = "opsmith save";
constexpr std::string_view kProgramStart = "\x0a\x0copsmith save";
constexpr std::string_view kWeightsMetadata = R"({"writer":"opsmith save"})";
constexpr Index kWeightsMetadataOffset = 8 + std::string_view(R"({"__metadata__":)").size();
constexpr std::size_t kChecksumFieldBytes = 1 + sizeof(std::uint32_t);

constexpr std::string_view kHidden = ".opsmith-";
constexpr std::string_view kPartial = ".partial";  // Is still being written.
constexpr std::string_view kPending = ".pending";  // Has passed step 1.

std::string hidden_name(std::uint32_t number, std::string_view suffix) {
  std::array<char, 9> digits{};
  std::snprintf(digits.data(), digits.size(), "%08x", number);
  return cat(kHidden, digits.data(), suffix);
}

// Removes what stopped saves left. One that cannot be removed does no harm.
void remove_hidden(const Path& folder, std::string_view suffix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kHidden) || !entry.is_regular_file(ignored)) continue;
    const auto number = std::strtoul(name.c_str() + kHidden.size(), nullptr, 16);
    if (name == hidden_name(number, suffix)) fs::remove(entry.path(), ignored);
  }
}

// A new file that is removed again unless it is given its real name.
class PartialFile {
 public:
  explicit PartialFile(const Path& folder)
      : file_(File::create(folder / hidden_name(std::random_device()(), kPartial))) {}
  PartialFile(const PartialFile&) = delete;
  ~PartialFile() {
    std::error_code ignored;
    fs::remove(file_.path(), ignored);
  }

  File& file() { return file_; }

 private:
  File file_;
};

bool holds(const Path& path, Index offset, std::string_view mark) {
  if (!fs::is_regular_file(path)) return false;
  const File file = File::open(path);
  return file.size() >= offset + std::ssize(mark) && file.read(offset, std::ssize(mark)) == mark;
}

void check_replaceable(const Path& path, Index offset, std::string_view mark) {
  enforce(!fs::exists(fs::symlink_status(path)) || holds(path, offset, mark), path.string(),
          " is not recognisable as part of a save, so it is not overwritten; remove it, or save "
          "to another folder");
}

// Makes the folders that are missing, so that they too outlast a power cut.
void make_folder(const Path& folder) {
  if (fs::exists(folder)) return;
  make_folder(folder.parent_path());
  fs::create_directory(folder);
  File::open(folder.parent_path()).sync();
}

std::string sealed(proto::SaveDesc& desc) {
  desc.set_magic(kMagic);
  desc.set_format_version(kSaveFormatVersion);
  desc.set_checksum(0);
  enforce(desc.ByteSizeLong() <= INT_MAX,
          "the program, with its constants, is larger than 2 GiB; make the large ones parameters");
  // Fields are written in the order of their numbers.
  std::string bytes = desc.SerializeAsString();
  const std::uint32_t sum = crc32c({bytes.data(), bytes.size() - kChecksumFieldBytes});
  std::memcpy(&bytes[bytes.size() - sizeof sum], &sum, sizeof sum);
  return bytes;
}

proto::SaveDesc read_desc(const Path& path) {
  if (!holds(path, 0, kProgramStart)) {
    throw Error(cat(path.string(), " is damaged, or is not the program of an opsmith save"));
  }
  const File file = File::open(path);
  const std::string bytes = file.read(0, std::min<Index>(file.size(), INT_MAX));
  proto::SaveDesc desc;
  if (!desc.ParseFromString(bytes) || !desc.has_checksum() ||
      desc.checksum() != crc32c({bytes.data(), bytes.size() - kChecksumFieldBytes})) {
    damaged(path, "it fails its checksum, so it was cut short or changed after it was saved");
  }
  if (desc.format_version() != kSaveFormatVersion) {
    throw Error(cat(path.string(), " is in format ", desc.format_version(),
                    ", but this opsmith reads format ", kSaveFormatVersion, "; upgrade opsmith"));
  }
  return desc;
}

OpenSave open_pair(const Path& folder) {
  if (!fs::exists(folder / kProgramFile)) {
    throw Error(cat("there is no save at ", folder.string(), ": ",
                    fs::is_directory(folder) ? cat("it has no ", kProgramFile)
                    : fs::exists(folder)     ? "a save is a folder, and that is a file"
                                             : "it does not exist"));
  }
  File lock = File::open(folder);
  lock.lock(/*exclusive=*/false);
  proto::SaveDesc desc = read_desc(folder / kProgramFile);
  const Path pending = folder / hidden_name(desc.weights_checksum(), kPending);
  return {std::move(desc), File::open(fs::exists(pending) ? pending : folder / kWeightsFile)};
}

}  // namespace

void write_save(const Path& folder, proto::SaveDesc& desc, const StoredTensors& weights,
                const std::function<Tensor(const std::string&)>& value) try {
  enforce(!folder.empty(), "the path of a save is empty");
  make_folder(fs::absolute(folder));
  enforce(fs::is_directory(folder), "a save is a folder, but ", folder.string(),
          " is a file, so it is not overwritten");
  File directory = File::open(folder);
  directory.lock(/*exclusive=*/true);
  check_replaceable(folder / kProgramFile, 0, kProgramStart);
  check_replaceable(folder / kWeightsFile, kWeightsMetadataOffset, kWeightsMetadata);
  remove_hidden(folder, kPartial);

  PartialFile new_weights(folder);
  write_safetensors(new_weights.file(), weights, value, kWeightsMetadata);
  new_weights.file().sync();
  desc.set_weights_size(new_weights.file().size());
  desc.set_weights_checksum(new_weights.file().appended_checksum());
  PartialFile new_program(folder);
  new_program.file().append(sealed(desc));
  new_program.file().sync();

  const Path pending = folder / hidden_name(desc.weights_checksum(), kPending);
  const auto step = [&](const Path& from, const Path& to) {
    fs::rename(from, to);
    directory.sync();
  };
  step(new_weights.file().path(), pending);
  step(new_program.file().path(), folder / kProgramFile);
  step(pending, folder / kWeightsFile);
  remove_hidden(folder, kPending);
} catch (const fs::filesystem_error& error) {
  throw Error(cat("cannot save to ", folder.string(), ": ", error.code().message()));
}

OpenSave open_save(const Path& folder) try {
  OpenSave save = open_pair(folder);
  const File& weights = save.weights;
  if (weights.size() != save.desc.weights_size()) {
    damaged(weights.path(), "it has ", weights.size(), " bytes, but the one saved with this ",
            kProgramFile, " had ", save.desc.weights_size());
  }
  if (weights.checksum() != save.desc.weights_checksum()) {
    damaged(weights.path(), "it fails its checksum, so it was changed or is from another save");
  }
  return save;
} catch (const fs::filesystem_error& error) {
  throw Error(cat("cannot load ", folder.string(), ": ", error.code().message()));
}

}  // namespace opsmith
