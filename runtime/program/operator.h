// Operators: ops whose inputs and outputs are tied to the names of variables.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/call.h"
#include "core/tensor.h"
#include "program/scope.h"

namespace opsmith {

using Names = std::vector<std::string>;

// The variables of each input or output. An empty name is an output that nobody wants.
using Slots = std::map<std::string, Names, std::less<>>;

// Complete once constructed and never changed, so nets and programs share their operators.
class OperatorBase {
 public:
  // How a debug string writes the name of an output.
  using Label = std::function<std::string(const std::string&)>;

  virtual ~OperatorBase() = default;

  const std::string& type() const { return type_; }
  const Slots& inputs() const { return inputs_; }
  const Slots& outputs() const { return outputs_; }
  const AttributeMap& attrs() const { return attrs_; }

  const Names& inputs(std::string_view slot) const;
  const Names& outputs(std::string_view slot) const;

  // The variable of a slot that holds exactly one.
  const std::string& input(std::string_view slot) const;
  const std::string& output(std::string_view slot) const;

  // Finds its inputs in `scope` or above, and puts its outputs in `scope` itself.
  virtual void run(Scope& scope, const DeviceContext& context) const = 0;

  virtual std::unique_ptr<OperatorBase> clone() const = 0;

  // How many blocks deep its ops go.
  virtual int depth() const { return 0; }

  std::string debug_string(const Label& label = std::identity()) const { return describe(label); }

 protected:
  OperatorBase(std::string type, Slots inputs, Slots outputs, AttributeMap attrs);
  OperatorBase(const OperatorBase&) = default;

  virtual std::string describe(const Label& label) const = 0;

 private:
  std::string type_;
  Slots inputs_;
  Slots outputs_;
  AttributeMap attrs_;
};

using OperatorPtr = std::shared_ptr<const OperatorBase>;
using Operators = std::vector<OperatorPtr>;

// The dtype and shape of a variable.
using Lookup = std::function<OpsmithTensor(const std::string&)>;

// An operator with a schema. It has every slot and attr of that, with the defaults filled in.
class LeafOp : public OperatorBase {
 public:
  const Op& op() const { return *op_; }
  const Names& inputs_at(std::size_t slot) const { return inputs(op_->inputs()[slot].name); }
  const Names& outputs_at(std::size_t slot) const { return outputs(op_->outputs()[slot].name); }

  // Whether it has an attr `training` that is false. It then updates and draws nothing.
  bool infers() const;

  // The inputs that it changes in place.
  virtual Names updates() const;

  // "outputs = name(inputs, attrs)", which leaves out the body of a loop.
  std::string heading(const Label& label = std::identity()) const;

 protected:
  LeafOp(const Op& op, Slots inputs, Slots outputs, const AttributeMap& attrs);

 private:
  const Op* op_;
};

// An op that a kernel computes.
class OperatorWithKernel final : public LeafOp {
 public:
  OperatorWithKernel(const Op& op, Slots inputs, Slots outputs, const AttributeMap& attrs);

  // A call that has passed `Call::infer`, with the outputs that nobody wants declined.
  Call infer(const Lookup& lookup, Arena& arena) const;

  void run(Scope& scope, const DeviceContext& context) const override;
  std::unique_ptr<OperatorBase> clone() const override;

 private:
  std::string describe(const Label& label) const override { return heading(label); }
};

// Takes a type as `Registry::get` does.
OperatorPtr create_op(std::string_view type, Slots inputs, Slots outputs,
                      const AttributeMap& attrs = {});

// A call of `op` on these variables that has passed `Call::infer`.
Call infer_call(const Op& op, const Slots& inputs, const AttributeMap& attrs, const Lookup& lookup,
                Arena& arena);

// The Tensor or LoDTensor of a variable, readied for use on `context`; or else a CheckError.
const Tensor& tensor_in(const Scope& scope, const std::string& name, const DeviceContext& context);

// The name of one tensor of an output, which is empty if it has none.
const std::string& name_at(const Names& names, std::size_t item);

// Whether any tensor of an output has a name.
bool any_named(const Names& names);

}  // namespace opsmith
