// The kernels are mul and mul_grad.
#include "ops/mul.h"

#include "linalg/batched.h"
#include "linalg/mul_terms.h"
