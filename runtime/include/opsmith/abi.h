// The C boundary between an op library and its host. No exception and no C++ type crosses it.
//
// A library is a table of ops behind one entry point, `opsmith_library`. A host runs an op by
// calling `make_proto` once, and then `check_attrs`, `infer` and a kernel for each call.
#pragma once

// NOLINTBEGIN(modernize-*): this header is also C.
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Raised by any change to this file that a built library would notice.
#define OPSMITH_ABI_VERSION 2

#define OPSMITH_MAX_RANK 16
#define OPSMITH_MAX_TYPES 8

// A dim, or a size that depends on one, that is not known until run time.
#define OPSMITH_UNKNOWN INT64_MIN

enum OpsmithDType {
  kOpsmithBool,
  kOpsmithUInt8,
  kOpsmithInt8,
  kOpsmithInt32,
  kOpsmithInt64,
  kOpsmithFloat16,
  kOpsmithBFloat16,
  kOpsmithFloat32,
  kOpsmithFloat64,
};

enum OpsmithDevice { kOpsmithCpu, kOpsmithCuda };

// ---- Arguments. The host owns all of them; they live until the call returns.

typedef struct OpsmithTensor {
  void* data;              // Aligned to the element. Null if the call needs only the shape.
  const int64_t* shape;    // `rank` dims.
  const int64_t* strides;  // In elements. Null if the tensor is dense and row-major.
  int64_t size;            // The product of `shape`.
  int32_t rank;
  int32_t dtype;  // An OpsmithDType.
} OpsmithTensor;

// The tensors of one input or output: none if it is absent, any number if it is a list.
typedef struct OpsmithSlot {
  OpsmithTensor* items;
  int64_t count;
} OpsmithSlot;

enum OpsmithValueKind {
  kOpsmithNone,
  kOpsmithBoolean,   // `integer`, 0 or 1.
  kOpsmithInteger,   // `integer`. Also an enum's index, a dtype, an axis and a block.
  kOpsmithReal,      // `real`.
  kOpsmithText,      // `data` points to `count` bytes of UTF-8.
  kOpsmithIntegers,  // `data` points to `count` int64_t.
  kOpsmithReals,     // `data` points to `count` doubles.
  kOpsmithValues,    // `data` points to `count` OpsmithValue.
};

// An attr, or a size that the shape function worked out.
typedef struct OpsmithValue {
  int32_t kind;  // An OpsmithValueKind.
  int64_t count;
  union {
    int64_t integer;
    double real;
    const void* data;
  };
} OpsmithValue;

// A dim of an output that the kernel decides. `infer` gives it its bound, which is what the host
// allocates. The kernel lowers it, and the output is then dense in its new shape.
typedef struct OpsmithDynamicDim {
  const char* name;
  int32_t index;  // Among the op's dynamic dims. One of them may be in several outputs.
  OpsmithTensor* output;
  int64_t* dim;  // Within the shape of `output`.
  int64_t bound;
  bool decided;
  struct OpsmithDynamicDim* next;
} OpsmithDynamicDim;

// One call. Each array follows the order of the op's proto.
typedef struct OpsmithArgs {
  OpsmithSlot* inputs;
  // Filled by `infer`. The host may then empty a slot, or null the data of a list item, of an
  // output that is `on_request`.
  OpsmithSlot* outputs;
  OpsmithValue* attrs;  // Of the declared types. `infer` makes axes non-negative.
  OpsmithValue* sizes;  // Set by `infer` for the kernel; opaque to the host.
  const struct OpsmithTensorInfo* input_infos;  // From the proto, for error messages.
  OpsmithDynamicDim* dynamic_dims;              // A list, set by `infer`; or null.
} OpsmithArgs;

// ---- Errors. A function that reports one returns non-zero.

typedef struct OpsmithDetail {
  const char* name;
  OpsmithValue value;
} OpsmithDetail;

// The host prints it as "op: <text with each {} filled by a value> (name = value, ...) [where]".
typedef struct OpsmithFault {
  const char* text;   // Each "{}" takes the value of the next detail that has no name.
  const char* note;   // The spec author's own words, printed as they are; or null.
  const char* where;  // "file:line" of the rule; null for the op as a whole.
  const OpsmithDetail* details;
  int32_t detail_count;
  bool with_arguments;  // Asks the host to add the shapes of the inputs, and the attrs.
} OpsmithFault;

typedef struct OpsmithReporter {
  // Copies what it needs. Safe from any thread; the first fault of a call is kept.
  void (*report)(struct OpsmithReporter* self, const OpsmithFault* fault);
} OpsmithReporter;

// ---- The schema. All pointers are to static data of the library, except that a default is
// copied before `add_attr` returns.

typedef struct OpsmithTypeInfo {
  const char* name;
  uint32_t dtypes;  // Bit d is set if dtype d is allowed.
  const char* where;
} OpsmithTypeInfo;

typedef struct OpsmithTensorInfo {
  const char* name;
  const char* type;   // The name of a type variable, a dtype attr or a dtype.
  const char* shape;  // As the spec has it, such as "[N, D]"; null for any shape.
  const char* where;
  const char* doc;
  bool accumulator;   // acc(type): float32 where `type` is a half type.
  bool dispensable;   // May be absent.
  bool duplicable;    // A list.
  bool mutated;       // An input that is updated in place.
  bool strided;       // The kernel takes any strides.
  bool random;        // An int64[2] (seed, counter) input that wrappers fill.
  bool intermediate;  // An output that only the grad op sees.
  bool no_gradient;   // An output that carries no gradient.
  bool on_request;    // An output that the host may decline.
  // An input's data is not read on behalf of the outputs whose bits are set here. All bits are
  // set if only its shape is ever used.
  uint64_t unread_by;
  bool dynamic;  // An output with a dim that the kernel decides.
  // The rest each name another tensor of the op, or are null.
  // These are the sequence offsets of that input, or for an output, of that output.
  const char* offsets_of;
  // An output with the sequences of that input; or, if that holds offsets, with a row for each.
  const char* lod;
  // The op's only output, which has the elements of that input in order. See Call::viewed_input.
  const char* view_of;
} OpsmithTensorInfo;

enum OpsmithAttrType {
  kOpsmithAttrInt,
  kOpsmithAttrFloat,
  kOpsmithAttrScalar,
  kOpsmithAttrBool,
  kOpsmithAttrStr,
  kOpsmithAttrDType,
  kOpsmithAttrBlock,
  kOpsmithAttrEnum,
  kOpsmithAttrAxis,
};

typedef struct OpsmithAttrInfo {
  const char* name;
  int32_t type;  // An OpsmithAttrType; of the items, for a list.
  const char* where;
  const char* doc;
  const char* choices;  // An enum's names, separated by spaces.
  bool list;
  int32_t length;  // Of a fixed-length list; otherwise 0.
  bool optional;   // May be None.
  bool has_default;
  OpsmithValue default_value;  // As a caller would pass it: enums and dtypes by name.
} OpsmithAttrInfo;

enum OpsmithGradRole {
  kOpsmithForwardInput,    // A grad op input that is a forward input.
  kOpsmithForwardOutput,   // A grad op input that is a forward output.
  kOpsmithOutputGradient,  // A grad op input that is the gradient of a forward output.
  kOpsmithInputGradient,   // A grad op output that is the gradient of a forward input.
};

typedef struct OpsmithProtoSink {
  void (*set_doc)(struct OpsmithProtoSink* self, const char* doc);
  void (*add_type)(struct OpsmithProtoSink* self, const OpsmithTypeInfo* type);
  void (*add_input)(struct OpsmithProtoSink* self, const OpsmithTensorInfo* input);
  void (*add_attr)(struct OpsmithProtoSink* self, const OpsmithAttrInfo* attr);
  void (*add_output)(struct OpsmithProtoSink* self, const OpsmithTensorInfo* output);
  void (*add_check)(struct OpsmithProtoSink* self, const char* check);
  // Ties a slot of the grad op to one of this op. The grad op takes this op's attrs.
  void (*wire_grad)(struct OpsmithProtoSink* self, int32_t role, const char* forward_name,
                    const char* grad_name);
} OpsmithProtoSink;

// ---- Shape functions.

// Memory that lives as long as the call's arguments. Take it from [next, end), in multiples of 8.
typedef struct OpsmithArena {
  char* next;
  char* end;
  bool (*grow)(struct OpsmithArena* self, int64_t bytes);  // False if there is no more memory.
} OpsmithArena;

// Sets the count, rank and shape of each output. Dims may be OPSMITH_UNKNOWN; no data is read.
typedef int (*OpsmithShapeFn)(OpsmithArgs* args, OpsmithArena* arena, OpsmithReporter* reporter);

// ---- Kernels.

struct OpsmithOp;

// One operand of an elementwise loop: element i is at `data[i & mask]`. The mask is 0 for a value
// that is the same throughout; `data` then holds a whole vector of it.
typedef struct OpsmithStream {
  void* data;  // Null for an output that nobody wants.
  int64_t mask;
  int64_t stride;  // In bytes, from one row to the next.
  int32_t item;    // The bytes in an element; 0 if the mask is.
  // The host is summing this output. Store float32 for a half type, and if the stride is 0, add.
  bool wide;
} OpsmithStream;

enum OpsmithMapRole {
  kOpsmithRead,
  kOpsmithWrite,
  kOpsmithSum,      // Written with the sum over the dims along which it is broadcast.
  kOpsmithSpan,     // Only its shape counts, towards that of an elementwise pass.
  kOpsmithScratch,  // In a pass over rows: memory for one row, with no tensor behind it.
};

typedef struct OpsmithMapOperand {
  const OpsmithTensor* tensor;  // Null, or null data: an unused input or an unwanted output.
  int32_t role;                 // An OpsmithMapRole.
} OpsmithMapOperand;

// An elementwise pass over the broadcast of its operands.
typedef struct OpsmithMap {
  // Computes `rows` rows of `count` elements, which is at least `lanes`. A row's last vector may
  // overlap the one before, so the host passes a multiple of `lanes` where an output is an input.
  void (*loop)(const void* closure, const OpsmithStream* streams, int64_t count, int64_t rows);
  const void* closure;
  const OpsmithMapOperand* operands;  // Those that are read come first.
  int32_t operand_count;
  int32_t lanes;  // A power of two. A vector of any operand is at most 64 bytes.
  int32_t cost;   // Per element; see `parallel_for`.
} OpsmithMap;

// As an extent: the operand has one element to a row, which is not read as a vector.
#define OPSMITH_PER_ROW (-1)

typedef struct OpsmithRowOperand {
  const OpsmithTensor* tensor;  // As in OpsmithMapOperand.
  int32_t role;
  int32_t dtype;
  int64_t extent;  // Of its rows. A tensor whose last dim is 1 is broadcast to it.
} OpsmithRowOperand;

// Rows of one operand, each dense, and padded to at least one vector.
typedef struct OpsmithRowStream {
  void* data;      // Null for an output that nobody wants.
  int64_t stride;  // In bytes.
  bool wide;       // Add to the row, in float32 for a half type: the host is summing it.
} OpsmithRowStream;

// Consecutive rows for `OpsmithRows.body` to compute.
typedef struct OpsmithRowRun {
  const OpsmithRowStream* streams;
  int64_t rows;
  // Short rows come transposed, `lanes` at a time, so that one vector is one column of them all.
  bool across;
  // A very long row is shared among threads. The body is then called for each of its steps in turn,
  // once for each part, and must do only that. Otherwise `parts` is 1, and it does all steps.
  int32_t step;
  int32_t part;
  int32_t parts;
  void* partials;  // 8 bytes for each reduction and part, kept between the steps.
} OpsmithRowRun;

// A pass that computes each row of its outputs from the same row of its inputs.
typedef struct OpsmithRows {
  void (*body)(const void* closure, const OpsmithRowRun* run);
  const void* closure;
  const OpsmithRowOperand* operands;
  int32_t operand_count;
  const int64_t* shape;  // What all axes but the last broadcast to.
  int32_t rank;
  int32_t lanes;
  int32_t cost;
  int32_t steps;
  int32_t reductions;
} OpsmithRows;

typedef struct OpsmithContext {
  int32_t device;  // An OpsmithDevice.
  int32_t threads;
  void* stream;              // The CUDA stream to launch on; null on the CPU.
  struct OpsmithCuda* cuda;  // See opsmith/cuda/abi.h. Null on the CPU.
  OpsmithReporter* reporter;
  // Calls `body` on disjoint ranges that cover [0, count), and returns when all are done. `cost`
  // is the work per index, in units of one float32 loaded, added and stored.
  void (*parallel_for)(const struct OpsmithContext* self, int64_t count, int64_t cost,
                       void (*body)(const void* closure, int64_t begin, int64_t end),
                       const void* closure);
  // Scratch memory on the device, aligned to 64 bytes; null if there is none. Safe from any thread.
  void* (*allocate)(const struct OpsmithContext* self, int64_t bytes);
  void (*release)(const struct OpsmithContext* self, void* memory);
  // Between tensors of one dtype and any strides that do not overlap. `source` is broadcast.
  int (*copy)(const struct OpsmithContext* self, const OpsmithTensor* source,
              const OpsmithTensor* target);
  // These two are for the CPU.
  int (*map)(const struct OpsmithContext* self, const OpsmithMap* map);
  int (*rows)(const struct OpsmithContext* self, const OpsmithRows* rows);
  // Runs another op, through all of its checks. Attrs are as a caller would pass them. The outputs
  // have their shapes and memory already; one with none is declined.
  int (*call)(const struct OpsmithContext* self, const struct OpsmithOp* op,
              const OpsmithArgs* args);
} OpsmithContext;

typedef struct OpsmithKernel {
  int32_t device;
  uint64_t dtypes;  // Byte i holds the dtype of type variable i.
  int (*run)(const OpsmithContext* context, const OpsmithArgs* args);
} OpsmithKernel;

// ---- Tables. Static data of the library.

typedef struct OpsmithOp {
  const char* library;
  const char* name;
  int32_t version;
  const char* where;
  // Null in an import: an entry that only names an op of another library, for the host to find.
  void (*make_proto)(OpsmithProtoSink* sink);
  OpsmithShapeFn check_attrs;  // Reads only `attrs`. May be null.
  OpsmithShapeFn infer;        // Assumes that `check_attrs` passed.
  const OpsmithKernel* kernels;
  int32_t kernel_count;
  const OpsmithKernel* cuda_kernels;  // Null, or ends with one whose `run` is.
  bool in_place;  // An output may be the very same memory as an input of its shape and dtype.
  const struct OpsmithOp* grad;  // Null if the op has no gradient.
} OpsmithOp;

// The first three fields keep their place in every version of the ABI.
typedef struct OpsmithLibrary {
  int32_t abi_version;
  const char* name;
  const char* cpu_level;        // Such as "x86-64-v3": what the code needs of the CPU.
  const OpsmithOp* const* ops;  // Ends with a null. Grad ops are reached through `grad`.
} OpsmithLibrary;

// The only symbol that a shared op library exports.
const OpsmithLibrary* opsmith_library(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
