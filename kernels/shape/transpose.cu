// transpose and transpose_grad are the same on every device.
#include "shape/transpose.cc"
