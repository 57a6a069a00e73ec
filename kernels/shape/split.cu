// split and split_grad are the same on every device.
#include "shape/split.cc"
