// stack and stack_grad are the same on every device.
#include "shape/stack.cc"
