// The part of XLA's foreign function interface, version 0.3, that the handler uses.
//
// Only the layouts are XLA's. tests/python/hosts/jax/layout.h holds each to jaxlib's own header,
// and XLA refuses to register a handler whose version it cannot serve.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "opsmith/dtype.h"

namespace opsmith::xla {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 3;

// XLA's number for each dtype, in the order of DType.
inline constexpr std::array<int, 9> kElementTypes = {1, 6, 2, 4, 5, 10, 16, 11, 12};

enum class Status : int { kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13 };
enum class Stage : int { kInstantiate = 0, kExecute = 3 };
enum class AttrKind : int { kArray = 1, kDictionary = 2, kScalar = 3, kText = 4 };

struct Failure;
struct Context;
struct Extension;

// How most structs begin.
struct Header {
  std::size_t size;
  Extension* extension;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

// A frame that has one of this kind asks only for the handler's metadata.
struct Extension {
  static constexpr int kMetadata = 1;

  std::size_t size;
  int kind;
  Extension* next;
  Metadata* metadata;
};

// Dense and row-major, as the call's layouts ask.
struct Buffer {
  Header header;
  int element_type;
  void* data;
  Index rank;
  const Index* dims;
};

struct Buffers {
  Header header;
  Index count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  std::size_t size;

  std::string_view view() const { return {data, size}; }
};

struct Scalar {
  int element_type;
  const void* value;
};

// Sorted by name.
struct Dictionary {
  Header header;
  Index count;
  const AttrKind* kinds;
  const Text* const* names;
  const void* const* values;
};

struct TypeInfo {
  Header header;
  void (*destroy)(void* object);
};

struct NewFailure {
  Header header;
  const char* message;
  Status status;
};

struct FailureMessage {
  Header header;
  Failure* failure;
  const char* message;
};

struct FreeFailure {
  Header header;
  Failure* failure;
};

struct NewType {
  Header header;
  Text name;
  std::int64_t* id;
  const TypeInfo* info;
};

struct State {
  Header header;
  Context* context;
  Stage stage;
  std::int64_t* type;
  void* object;
};

struct Task {
  Header header;
  Context* context;
  void (*run)(void* data);
  void* data;
};

// Asks the context for one value.
template <typename T>
struct Query {
  Header header;
  Context* context;
  T answer;
};

// Each function gives null, or a failure that its caller must free.
struct Api {
  template <typename Arguments>
  using Function = Failure* (*)(Arguments*);
  using Unused = const void*;

  Header header;
  Version version;
  Unused internals;
  Function<NewFailure> new_failure;
  void (*failure_message)(FailureMessage*);
  void (*free_failure)(FreeFailure*);
  Unused new_handler;
  Function<Query<void*>> stream;
  Function<NewType> new_type;
  Unused user_data;
  Function<State> set_state;
  Function<State> get_state;
  std::array<Unused, 2> device_memory;
  Function<Task> schedule;
  Function<Query<std::int64_t*>> thread_count;
  std::array<Unused, 4> futures_and_run_id;
  Function<Query<std::int32_t>> device;
};

struct Frame {
  Header header;
  const Api* api;
  Context* context;
  Stage stage;
  Buffers operands;
  Buffers results;
  Dictionary attrs;
};

template <typename Arguments>
inline constexpr Header kHeader = {sizeof(Arguments), nullptr};

}  // namespace opsmith::xla
