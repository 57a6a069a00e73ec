// A program that takes two ops out of the static archive. check_symbols.cmake looks at what it got.
#include <iostream>

#include "core/registry.h"
#include "core/tensor.h"
#include "program/net_op.h"

OPSMITH_USE_OP(add);
OPSMITH_USE_OP(relu);

int main() try {
  using namespace opsmith;
  const NetOp net({create_op("add", {{"x", {"x"}}, {"y", {"x"}}}, {{"out", {"twice"}}}),
                   create_op("relu", {{"x", {"twice"}}}, {{"out", {"out"}}})});
  Scope scope;
  scope.var("x").set(Tensor::from<float>({2}, {-1, 2}));
  net.run(scope, DeviceContext());
  for (const float value : scope.at("out").get<Tensor>().values<float>()) std::cout << value << " ";
  std::cout << join(Registry::global().types());
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
