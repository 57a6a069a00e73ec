// The two files of a save: how they are checked, and how they are replaced as one.
#pragma once

#include "program/safetensors.h"
#include "program/saved.pb.h"

namespace opsmith {

// Raised by any change to a save that an older reader would get wrong.
inline constexpr int kSaveFormatVersion = 1;

// Completes `desc` and writes it with the weights. Wherever this stops, the folder holds its
// earlier save or the new one, whole. It replaces and deletes only files that a save made.
void write_save(const Path& folder, proto::SaveDesc& desc, const StoredTensors& weights,
                const std::function<Tensor(const std::string&)>& value);

struct OpenSave {
  proto::SaveDesc desc;
  File weights;
};

// A program and the weights that were saved with it. Both have passed their checksums.
OpenSave open_save(const Path& folder);

}  // namespace opsmith
