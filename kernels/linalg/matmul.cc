// The kernels are matmul and matmul_grad.
#include "ops/matmul.h"

#include "linalg/batched.h"
#include "linalg/matmul_terms.h"
