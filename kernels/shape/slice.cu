// slice and slice_grad are the same on every device.
#include "shape/slice.cc"
