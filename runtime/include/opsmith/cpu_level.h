// Names the instruction set that the including file is compiled for.
#pragma once

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define OPSMITH_CPU_LEVEL "x86-64-v4"
#elif defined(__AVX2__) && defined(__FMA__)
#define OPSMITH_CPU_LEVEL "x86-64-v3"
#elif defined(__SSE4_2__)
#define OPSMITH_CPU_LEVEL "x86-64-v2"
#elif defined(__x86_64__)
#define OPSMITH_CPU_LEVEL "x86-64"
#elif defined(__aarch64__)
#define OPSMITH_CPU_LEVEL "armv8-a"
#else
#define OPSMITH_CPU_LEVEL "generic"
#endif
