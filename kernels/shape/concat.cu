// concat is the same on every device.
#include "shape/concat.cc"
