// ONNX Runtime's C API, with exceptions on this side of it.
#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "core/dtypes.h"
#include "core/error.h"

namespace opsmith::ort {

// The oldest that will do. Before it, shape inference crashes on an input that is left out.
inline constexpr std::uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion,
              "this needs the header of ONNX Runtime 1.24 or later");

class Api {
 public:
  Api(const OrtApi& table, int release) : table_(&table), release_(release) {}

  const OrtApi& table() const { return *table_; }
  const OrtApi* operator->() const { return table_; }
  // As 24 for ONNX Runtime 1.24.
  int release() const { return release_; }

  // These two take the status over.
  void check(OrtStatus* status) const {
    if (status != nullptr) raise(status);
  }
  bool succeeded(OrtStatus* status) const {
    if (status == nullptr) return true;
    table_->ReleaseStatus(status);
    return false;
  }

  // For the getters that first say how long their text is, with its terminator.
  template <typename Getter>
  std::optional<std::string> text(const Getter& get) const {
    std::size_t size = 0;
    if (!succeeded(get(nullptr, &size))) return std::nullopt;
    std::string result(size, '\0');
    check(get(result.data(), &size));
    result.pop_back();
    return result;
  }

 private:
  [[noreturn, gnu::cold]] void raise(OrtStatus* status) const {
    const std::string message = table_->GetErrorMessage(status);
    table_->ReleaseStatus(status);
    throw Error(message);
  }

  const OrtApi* table_;
  int release_;
};

// Runs `body` for ONNX Runtime, and gives what it throws as a status.
template <typename Body>
OrtStatus* guarded(const OrtApi& api, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const CheckError& error) {
    return api.CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  }
}

using ElementType = ONNXTensorElementDataType;
inline constexpr ElementType kAnyType = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;

inline constexpr std::array<ElementType, kDTypeCount> kElementTypes = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,     ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE};

constexpr ElementType element_type(DType dtype) { return kElementTypes[static_cast<int>(dtype)]; }

constexpr std::optional<DType> to_dtype(ElementType type) {
  const auto* found = std::ranges::find(kElementTypes, type);
  if (found == kElementTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kElementTypes.begin());
}

}  // namespace opsmith::ort
