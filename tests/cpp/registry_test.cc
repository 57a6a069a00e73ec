#include "core/registry.h"

#include <gtest/gtest.h>

#include "fake_op.h"
#include "refused.h"

namespace opsmith {
namespace {

constexpr OpsmithOp kBuiltin = fake_op("opsmith", "softmax");
constexpr OpsmithOp kMine = fake_op("mine", "softmax");
constexpr OpsmithOp kYours = fake_op("yours", "softmax");

TEST(Registry, SuggestsTheNearestName) {
  Registry registry;
  registry.add(kMine);
  EXPECT_REFUSED(registry.get("sofmax"), "no op named 'sofmax'; did you mean 'softmax'?");
  EXPECT_REFUSED(registry.get("mien.softmax"), "did you mean 'mine.softmax'?");
}

TEST(Registry, TakesABareNameUnlessItIsAmbiguous) {
  Registry registry;
  registry.add(kMine);
  EXPECT_EQ(registry.get("softmax").type(), "mine.softmax");
  registry.add(kYours);
  EXPECT_REFUSED(registry.get("softmax"), "ambiguous; write one of mine.softmax, yours.softmax");
  EXPECT_EQ(&registry.get("yours.softmax").entry(), &kYours);
  registry.add(kBuiltin);
  EXPECT_EQ(&registry.get("softmax").entry(), &kBuiltin);
}

TEST(Registry, TakesAnEntryTwiceButNoRival) {
  Registry registry;
  registry.add(kMine);
  const Op& op = registry.get("softmax");
  registry.add(kMine);
  OpsmithOp rival = kMine;
  rival.where = "rival.yaml:1";
  EXPECT_REFUSED(
      registry.add(rival),
      "mine.softmax is defined twice: by fake.yaml:1 in this program, and by rival.yaml");
  EXPECT_EQ(&registry.get("softmax"), &op);
}

TEST(Registry, AddsAnOpWithItsGradOrNotAtAll) {
  constexpr OpsmithOp kGrad = fake_op("mine", "softmax_grad");
  OpsmithOp forward = kMine;
  forward.grad = &kGrad;
  Registry registry;
  registry.add(forward);
  const Op& grad = registry.get("softmax_grad");
  EXPECT_EQ(&grad, registry.get("softmax").grad());

  const OpsmithOp rival = kGrad;
  Registry taken;
  taken.add(rival);
  EXPECT_REFUSED(taken.add(forward), "mine.softmax_grad is defined twice");
  EXPECT_EQ(taken.types(), std::vector<std::string>{"mine.softmax_grad"});
}

TEST(Registry, ResolvesAnImportOfTheSameVersion) {
  constexpr OpsmithOp kImport{.library = "opsmith", .name = "softmax", .version = 1};
  constexpr OpsmithOp kNewer{.library = "opsmith", .name = "softmax", .version = 2};
  Registry registry;
  registry.add(kBuiltin);
  EXPECT_EQ(&registry.resolve(kImport).entry(), &kBuiltin);
  EXPECT_REFUSED(registry.resolve(kNewer), "version 2 of softmax, but version 1 is loaded");
}

}  // namespace
}  // namespace opsmith
