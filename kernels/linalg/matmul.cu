// The kernels are matmul and matmul_grad.
#include "ops/matmul.h"

#include "linalg/blas.cuh"
#include "linalg/matmul_terms.h"
