// The part of the C boundary that only CUDA kernels use. It needs no header of the Toolkit.
#pragma once

// NOLINTBEGIN(modernize-*): this header is also C.
#include "opsmith/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Plans. The host works out how a pass is launched; the op holds only its kernel.

// Division by `value` is (n + the high half of n * magic) >> shift.
typedef struct OpsmithDivisor {
  int64_t value;
  uint64_t magic;
  int32_t shift;
} OpsmithDivisor;

// The dims that a pass walks, innermost first.
typedef struct OpsmithCudaDims {
  int32_t rank;
  OpsmithDivisor dims[OPSMITH_MAX_RANK];
} OpsmithCudaDims;

enum OpsmithCudaAccess {
  kOpsmithUnwanted,
  kOpsmithDirect,
  // For an output that the host is summing. Both hold float32 for a half type.
  kOpsmithPartials,  // `data` is dense, and the host sums it afterwards.
  kOpsmithTotals,    // Each block adds up its rows in shared memory, and writes one row of `data`.
};

typedef struct OpsmithCudaOperand {
  void* data;
  int32_t access;  // An OpsmithCudaAccess.
  int32_t shared;  // Where its totals begin in shared memory, in bytes.
  int64_t extent;  // Of its rows.
  int64_t step;    // Along its rows.
  int64_t strides[OPSMITH_MAX_RANK];
} OpsmithCudaOperand;

typedef struct OpsmithCudaPlan {
  int64_t size;    // The elements of the pass, or its rows.
  int64_t stride;  // From one of a thread's elements, or rows, to its next.
  int64_t blocks;
  int32_t threads;
  int32_t shared_bytes;
  // Whether each vector of each operand is dense and aligned. In an elementwise pass, it may also
  // be one element of an input whose first stride is 0.
  bool vectors;
  // Only in a pass over rows:
  int32_t width;  // The threads that share a row: a power of two, or whole warps.
  // Blocks share a very long row. There is then a launch for each step, as in OpsmithRowRun.
  int32_t parts;
  int32_t step;
  int32_t reductions;
  void* partials;  // 8 bytes for each row, reduction and part.
  OpsmithCudaDims walk;
} OpsmithCudaPlan;

typedef struct OpsmithCudaPass {
  int (*launch)(const void* closure, const OpsmithCudaPlan* plan,
                const OpsmithCudaOperand* operands);
  const void* closure;
  const OpsmithRowOperand* operands;  // Their extents count only in a pass over rows.
  int32_t operand_count;
  int32_t lanes;
  int32_t vectors_at_once;  // What a thread loads before it waits; and with no vectors, elements.
  int32_t elements_at_once;
  bool costly_start;  // Each thread has work to do before its first element.
  // Only in a pass over rows:
  const int64_t* shape;
  int32_t rank;
  int32_t steps;
  int32_t reductions;
} OpsmithCudaPass;

enum OpsmithReduction {
  kOpsmithReduceSum,
  kOpsmithReduceMean,
  kOpsmithReduceMax,
  kOpsmithReduceMin
};

// ---- The error flag.

#define OPSMITH_FAULT_DETAILS 8

// As OpsmithFault. The pointers are the host's, and only the host follows them.
typedef struct OpsmithCudaFault {
  const void* op;
  const char* text;
  const char* note;
  const char* where;
  int32_t detail_count;
  OpsmithDetail details[OPSMITH_FAULT_DETAILS];
} OpsmithCudaFault;

// A thread that finds a fault sets `stopped`. If it is also the first to set `claimed`, it writes
// `fault`, and then sets `ready`. The last two are host memory that the device can write.
typedef struct OpsmithCudaFlag {
  int32_t* stopped;
  int32_t* claimed;
  OpsmithCudaFault* fault;
  int32_t* ready;
} OpsmithCudaFlag;

// ---- What OpsmithContext.cuda points to, for the length of one call.

enum OpsmithCudaLibrary { kOpsmithCublas, kOpsmithCudnn };

typedef struct OpsmithCuda {
  int32_t index;  // Of the device, which is the current one.
  int32_t multiprocessors;
  int32_t shared_bytes;  // The most that a block can have.
  bool allow_tf32;
  // Kernels must do nothing if `flag.stopped` is set. The op sets this once it launches a check.
  bool guarded;
  const void* op;  // For OpsmithCudaFault.
  OpsmithCudaFlag flag;
  const void* zeros;  // 16 bytes of them, on the device.
  int (*map)(const OpsmithContext* context, const OpsmithCudaPass* pass);
  int (*rows)(const OpsmithContext* context, const OpsmithCudaPass* pass);
  // Reduces a dense tensor along the axes in which `target` is broadcast against it. `target` has
  // the dtype of `source`, or one that is computed in the same type.
  int (*reduce)(const OpsmithContext* context, int32_t reduction, const OpsmithTensor* source,
                const OpsmithTensor* target);
  // A library is loaded on first use. Its handle is set to the stream. Null after a report.
  void* (*handle)(const OpsmithContext* context, int32_t library);
  void* (*symbol)(const OpsmithContext* context, int32_t library, const char* name);
  // Copies to host memory and waits, so it cannot be captured. Reports any fault that is pending.
  int (*read_back)(const OpsmithContext* context, void* host, const void* device, int64_t bytes);
} OpsmithCuda;

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
