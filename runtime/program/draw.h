// A picture of a program.
#pragma once

#include "program/program.h"

namespace opsmith {

// A graph in Graphviz's DOT language, with a node for each op and variable and a frame around each
// block. Names appear only as labels, and as they are written.
std::string draw(const Program& program);

}  // namespace opsmith
