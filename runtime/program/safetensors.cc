#include "program/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

namespace opsmith {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied as they are");

using Json = nlohmann::json;

// In the order of DType.
constexpr std::array<std::string_view, kDTypeCount> kStoredNames = {
    "BOOL", "U8", "I8", "I32", "I64", "F16", "BF16", "F32", "F64"};
constexpr std::string_view kMetadata = "__metadata__";
constexpr Index kLengthBytes = sizeof(Index);
// The format's own limit.
constexpr Index kMaxHeaderBytes = 100'000'000;

Index stored_bytes(const StoredTensor& tensor) {
  return count_elements(tensor.shape) * item_size(tensor.dtype);
}

std::string json_string(const std::string& name) try {
  enforce(name != kMetadata, "safetensors keeps the name '", name, "' for itself");
  return Json(name).dump();
} catch (const Json::type_error&) {
  fail("safetensors needs names in UTF-8, which '", name, "' is not");
}

// `start` is where the data begins in the file, and `room` is how much of it there is.
StoredTensor read_entry(const File& file, const std::string& name, const Json& entry, Index start,
                        Index room) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(kStoredNames, dtype);
  enforce(known != kStoredNames.end(), "'", name, "' in ", file.path().string(), " has dtype ",
          dtype, ", which opsmith does not have");
  StoredTensor stored{static_cast<DType>(known - kStoredNames.begin()), entry.at("shape")};
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<Index, Index>>();
  if (count_elements(stored.shape) < 0 || begin < 0 || end < begin || end > room ||
      end - begin != stored_bytes(stored)) {
    damaged(file.path(), "it does not hold the data of '", name, "'");
  }
  stored.offset = start + begin;
  return stored;
}

}  // namespace

void write_safetensors(File& file, const StoredTensors& tensors,
                       const std::function<Tensor(const std::string&)>& value,
                       std::string_view metadata) {
  // The format allows no gaps, so it is by putting the widest first that all are aligned.
  std::vector<const StoredTensors::value_type*> order;
  for (const auto& item : tensors) order.push_back(&item);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* item) { return item_size(item->second.dtype); });

  std::string header = cat("{\"", kMetadata, "\":", metadata);
  Index offset = 0;
  for (const auto* item : order) {
    const auto& [name, stored] = *item;
    const Index begin = std::exchange(offset, offset + stored_bytes(stored));
    header += cat(",", json_string(name), R"(:{"dtype":")",
                  kStoredNames[static_cast<int>(stored.dtype)], R"(","shape":)",
                  Span<Index>(stored.shape), R"(,"data_offsets":[)", begin, ",", offset, "]}");
  }
  header += "}";
  header.append(-header.size() % kLengthBytes, ' ');
  const Index length = std::ssize(header);
  enforce(length <= kMaxHeaderBytes, "one safetensors file cannot list ", tensors.size(),
          " tensors");
  file.append({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.append(header);

  for (const auto* item : order) {
    const auto& [name, stored] = *item;
    const Tensor tensor = value(name);
    enforce(tensor.defined() && tensor.dense() && tensor.dtype() == stored.dtype &&
                tensor.shape() == Span<Index>(stored.shape),
            "the value of '", name, "' is not a dense ", stored.dtype, Span<Index>(stored.shape));
    file.append({static_cast<const char*>(tensor.view().data),
                 static_cast<std::size_t>(stored_bytes(stored))});
  }
}

StoredTensors list_safetensors(const File& file) try {
  const Index size = file.size();
  Index length = 0;
  file.read(0, &length, kLengthBytes);
  if (length < 0 || length > std::min(kMaxHeaderBytes, size - kLengthBytes)) {
    damaged(file.path(), "it does not begin with the length of a safetensors header");
  }
  const Json header = Json::parse(file.read(kLengthBytes, length));
  const Index start = kLengthBytes + length;
  StoredTensors tensors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadata)
      tensors.emplace(name, read_entry(file, name, entry, start, size - start));
  }
  return tensors;
} catch (const Json::exception& error) {
  damaged(file.path(), "its header is not that of a safetensors file: ", error.what());
}

Tensor read_tensor(const File& file, const StoredTensor& stored) {
  Tensor tensor(stored.dtype, stored.shape);
  file.read(stored.offset, tensor.view().data, stored_bytes(stored));
  return tensor;
}

NamedTensors read_safetensors(const Path& path) {
  const File file = File::open(path);
  NamedTensors tensors;
  for (const auto& [name, stored] : list_safetensors(file)) {
    tensors.emplace(name, read_tensor(file, stored));
  }
  return tensors;
}

void write_safetensors(const Path& path, const NamedTensors& tensors) {
  StoredTensors stored;
  for (const auto& [name, tensor] : tensors) {
    stored[name] = {tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}};
  }
  File file = File::create(path);
  write_safetensors(file, stored, [&](const std::string& name) {
    const Tensor& tensor = tensors.at(name);
    return tensor.dense() ? tensor : tensor.clone();
  });
}

}  // namespace opsmith
