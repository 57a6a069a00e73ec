// The kernels are mul and mul_grad.
#include "ops/mul.h"

#include "linalg/blas.cuh"
#include "linalg/mul_terms.h"
