// The vector form of every elementwise formula function.
//
// Each is within 8 ULP, and no lane's bits depend on its position or on its neighbours. Compile
// with -ffp-contract=off, because the error bounds count on every rounding as it is written.
#pragma once

#include "opsmith/simd/arithmetic.h"
#include "opsmith/simd/convert.h"
#include "opsmith/simd/division.h"
#include "opsmith/simd/erf.h"
#include "opsmith/simd/exp.h"
#include "opsmith/simd/log.h"
#include "opsmith/simd/power.h"
#include "opsmith/simd/trig.h"
#include "opsmith/simd/vec.h"
