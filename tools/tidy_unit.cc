// What tools/tidy compiles to reach a kernel.
#include UNIT
