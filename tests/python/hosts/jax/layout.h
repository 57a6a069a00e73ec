// Holds each declaration of hosts/jax/xla.h to jaxlib's header. It has only to compile.
#include <type_traits>

#include "hosts/jax/xla.h"
#include "xla/ffi/api/c_api.h"

namespace opsmith::xla {

// Ours may end early, if XLA makes it. One that we make must be whole.
#define WHOLE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs))
#define FIELD(ours, our_field, theirs, their_field)                          \
  static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field)); \
  static_assert(sizeof(ours::our_field) == sizeof(theirs::their_field))
#define VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))
#define DTYPE(ours, theirs) \
  VALUE(kElementTypes[static_cast<int>(DType::ours)], XLA_FFI_DataType_##theirs)
#define FUNCTION(ours, theirs, arguments)                              \
  FIELD(Api, ours, XLA_FFI_Api, XLA_FFI_##theirs);                     \
  static_assert(std::is_invocable_v<decltype(Api::ours), arguments*>); \
  static_assert(sizeof(arguments) == sizeof(XLA_FFI_##theirs##_Args)); \
  static_assert(offsetof(XLA_FFI_##theirs##_Args, extension_start) == sizeof(size_t))

static_assert(kMajorVersion == XLA_FFI_API_MAJOR && kMinorVersion <= XLA_FFI_API_MINOR);

DTYPE(kBool, PRED);
DTYPE(kUInt8, U8);
DTYPE(kInt8, S8);
DTYPE(kInt32, S32);
DTYPE(kInt64, S64);
DTYPE(kFloat16, F16);
DTYPE(kBFloat16, BF16);
DTYPE(kFloat32, F32);
DTYPE(kFloat64, F64);

VALUE(Status::kInvalidArgument, XLA_FFI_Error_Code_INVALID_ARGUMENT);
VALUE(Status::kResourceExhausted, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
VALUE(Status::kInternal, XLA_FFI_Error_Code_INTERNAL);
VALUE(Stage::kInstantiate, XLA_FFI_ExecutionStage_INSTANTIATE);
VALUE(Stage::kExecute, XLA_FFI_ExecutionStage_EXECUTE);
VALUE(AttrKind::kArray, XLA_FFI_AttrType_ARRAY);
VALUE(AttrKind::kDictionary, XLA_FFI_AttrType_DICTIONARY);
VALUE(AttrKind::kScalar, XLA_FFI_AttrType_SCALAR);
VALUE(AttrKind::kText, XLA_FFI_AttrType_STRING);
VALUE(Extension::kMetadata, XLA_FFI_Extension_Metadata);
WHOLE(AttrKind, XLA_FFI_AttrType);

FIELD(Header, size, XLA_FFI_CallFrame, struct_size);
FIELD(Header, extension, XLA_FFI_CallFrame, extension_start);
WHOLE(Version, XLA_FFI_Api_Version);
FIELD(Version, major, XLA_FFI_Api_Version, major_version);
FIELD(Version, minor, XLA_FFI_Api_Version, minor_version);
FIELD(Metadata, version, XLA_FFI_Metadata, api_version);
FIELD(Metadata, traits, XLA_FFI_Metadata, traits);
FIELD(Extension, kind, XLA_FFI_Extension_Base, type);
FIELD(Extension, metadata, XLA_FFI_Metadata_Extension, metadata);

FIELD(Buffer, element_type, XLA_FFI_Buffer, dtype);
FIELD(Buffer, data, XLA_FFI_Buffer, data);
FIELD(Buffer, rank, XLA_FFI_Buffer, rank);
FIELD(Buffer, dims, XLA_FFI_Buffer, dims);
FIELD(Buffers, count, XLA_FFI_Args, size);
FIELD(Buffers, items, XLA_FFI_Args, args);
FIELD(Buffers, count, XLA_FFI_Rets, size);
FIELD(Buffers, items, XLA_FFI_Rets, rets);
FIELD(Text, data, XLA_FFI_ByteSpan, ptr);
FIELD(Text, size, XLA_FFI_ByteSpan, len);
FIELD(Scalar, element_type, XLA_FFI_Scalar, dtype);
FIELD(Scalar, value, XLA_FFI_Scalar, value);
FIELD(Dictionary, count, XLA_FFI_Attrs, size);
FIELD(Dictionary, kinds, XLA_FFI_Attrs, types);
FIELD(Dictionary, names, XLA_FFI_Attrs, names);
FIELD(Dictionary, values, XLA_FFI_Attrs, attrs);
FIELD(Frame, api, XLA_FFI_CallFrame, api);
FIELD(Frame, context, XLA_FFI_CallFrame, ctx);
FIELD(Frame, stage, XLA_FFI_CallFrame, stage);
FIELD(Frame, operands, XLA_FFI_CallFrame, args);
FIELD(Frame, results, XLA_FFI_CallFrame, rets);
FIELD(Frame, attrs, XLA_FFI_CallFrame, attrs);
WHOLE(TypeInfo, XLA_FFI_TypeInfo);
FIELD(TypeInfo, destroy, XLA_FFI_TypeInfo, deleter);
WHOLE(std::int64_t, XLA_FFI_TypeId);

FUNCTION(new_failure, Error_Create, NewFailure);
FIELD(NewFailure, message, XLA_FFI_Error_Create_Args, message);
FIELD(NewFailure, status, XLA_FFI_Error_Create_Args, errc);
FUNCTION(failure_message, Error_GetMessage, FailureMessage);
FIELD(FailureMessage, failure, XLA_FFI_Error_GetMessage_Args, error);
FIELD(FailureMessage, message, XLA_FFI_Error_GetMessage_Args, message);
FUNCTION(free_failure, Error_Destroy, FreeFailure);
FIELD(FreeFailure, failure, XLA_FFI_Error_Destroy_Args, error);
FUNCTION(new_type, Type_Register, NewType);
FIELD(NewType, name, XLA_FFI_Type_Register_Args, name);
FIELD(NewType, id, XLA_FFI_Type_Register_Args, type_id);
FIELD(NewType, info, XLA_FFI_Type_Register_Args, type_info);
FUNCTION(set_state, State_Set, State);
FIELD(State, context, XLA_FFI_State_Set_Args, ctx);
FIELD(State, stage, XLA_FFI_State_Set_Args, stage);
FIELD(State, type, XLA_FFI_State_Set_Args, type_id);
FIELD(State, object, XLA_FFI_State_Set_Args, state);
FUNCTION(get_state, State_Get, State);
FIELD(State, context, XLA_FFI_State_Get_Args, ctx);
FIELD(State, stage, XLA_FFI_State_Get_Args, stage);
FIELD(State, type, XLA_FFI_State_Get_Args, type_id);
FIELD(State, object, XLA_FFI_State_Get_Args, state);
FUNCTION(schedule, ThreadPool_Schedule, Task);
FIELD(Task, context, XLA_FFI_ThreadPool_Schedule_Args, ctx);
FIELD(Task, run, XLA_FFI_ThreadPool_Schedule_Args, task);
FIELD(Task, data, XLA_FFI_ThreadPool_Schedule_Args, data);
FUNCTION(stream, Stream_Get, Query<void*>);
FIELD(Query<void*>, context, XLA_FFI_Stream_Get_Args, ctx);
FIELD(Query<void*>, answer, XLA_FFI_Stream_Get_Args, stream);
FUNCTION(thread_count, ThreadPool_NumThreads, Query<std::int64_t*>);
FIELD(Query<std::int64_t*>, answer, XLA_FFI_ThreadPool_NumThreads_Args, num_threads);
FUNCTION(device, DeviceOrdinal_Get, Query<std::int32_t>);
FIELD(Query<std::int32_t>, answer, XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal);

}  // namespace opsmith::xla
