// Files in the safetensors format, read and written one tensor at a time.
#pragma once

#include <map>
#include <vector>

#include "core/tensor.h"
#include "program/file.h"

namespace opsmith {

struct StoredTensor {
  DType dtype;
  std::vector<Index> shape;
  Index offset = 0;  // In the file. Only a reader sets it.
};
using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;
using NamedTensors = std::map<std::string, Tensor>;

// Asks `value` for each dense tensor when its turn comes. The header begins with `metadata`, which
// is a JSON object of strings.
void write_safetensors(File& file, const StoredTensors& tensors,
                       const std::function<Tensor(const std::string&)>& value,
                       std::string_view metadata = "{}");

// What the file holds, by its header.
StoredTensors list_safetensors(const File& file);
Tensor read_tensor(const File& file, const StoredTensor& stored);

// A whole file at once. Writing refuses a path that exists.
NamedTensors read_safetensors(const Path& path);
void write_safetensors(const Path& path, const NamedTensors& tensors);

}  // namespace opsmith
