#include "ops/echo.h"

namespace opsmith::ops {
namespace {

void spell(const OpsmithValue& value, Index*& next) {
  *next++ = value.kind;
  if (value.kind == kOpsmithNone) return;
  *next++ = value.kind < kOpsmithText ? value.integer : value.count;
  for (Index i = 0; value.kind >= kOpsmithText && i < value.count; ++i) {
    if (value.kind == kOpsmithValues) {
      spell(static_cast<const OpsmithValue*>(value.data)[i], next);
    } else if (value.kind == kOpsmithText) {
      *next++ = static_cast<const unsigned char*>(value.data)[i];
    } else {
      __builtin_memcpy(next++, static_cast<const char*>(value.data) + 8 * i, 8);
    }
  }
}

}  // namespace

template <typename Kind>
void echo(const CpuContext& /*ctx*/, const EchoArgs<Kind>& args) {
  constexpr int kAttrs = 17;
  args.out.array() = 0;
  Index* next = args.out.data();
  for (int i = 0; i < kAttrs; ++i) spell(args.raw.template attr<Scalar>(i).raw(), next);
}

}  // namespace opsmith::ops
