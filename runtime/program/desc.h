// Schemas, operators and programs as the messages of framework.proto, and back.
//
// To make or read a message, include "program/framework.pb.h" as well; it is slow to compile.
#pragma once

#include "program/program.h"

namespace opsmith {
namespace proto {

class Value;
class OpProto;
class OpDesc;
class ProgramDesc;

}  // namespace proto

// Raised by any change to framework.proto that an older reader would get wrong.
inline constexpr int kProgramFormatVersion = 1;

proto::OpProto to_proto(const Op& op);

proto::Value to_desc(const Attribute& value);
Attribute from_desc(const proto::Value& value);

// That of a net or loop is whole only as part of a program, which holds its block.
proto::OpDesc to_desc(const LeafOp& op);
OperatorPtr create_op(const proto::OpDesc& desc);

// A program that is read back shares the persistent variables of the one that was written.
proto::ProgramDesc to_desc(const Program& program);
Program from_desc(const proto::ProgramDesc& desc);

// The same, as the bytes of a ProgramDesc.
std::string serialize(const Program& program);
Program parse_program(std::string_view bytes);

}  // namespace opsmith
