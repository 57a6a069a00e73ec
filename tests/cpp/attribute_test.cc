#include "core/attribute.h"

#include <gtest/gtest.h>

#include "core/op.h"
#include "fake_op.h"
#include "refused.h"

namespace opsmith {
namespace {

using Integers = std::vector<Index>;

void describe(OpProtoMaker& op) {
  op.attr({.name = "count", .type = kOpsmithAttrInt, .where = "fake.yaml:3"});
  op.attr({.name = "scale", .type = kOpsmithAttrFloat, .where = ""}, 0.5);
  op.attr({.name = "stride", .type = kOpsmithAttrInt, .where = "", .list = true, .length = 2}, 1);
  op.attr({.name = "mode", .type = kOpsmithAttrEnum, .where = "", .choices = "mean max"}, "max");
  op.attr({.name = "dtype", .type = kOpsmithAttrDType, .where = ""}, "float32");
  op.attr({.name = "flags", .type = kOpsmithAttrBool, .where = "", .list = true, .optional = true},
          Optional<bool>());
}

void check(sizes::Shapes& shapes) {
  const auto count = shapes.attr<Index>(0);
  if (!shapes.holds({"count > 0", "fake.yaml:9"}, [&] { return count > 0; })) {
    shapes.refuse({{"count", count}});
  }
}

// What the op makes of `given`, with a count added if it has none.
AttributeMap checked(AttributeMap given, bool with_count = true) {
  OpsmithOp entry = fake_op("mine", "pool");
  entry.make_proto = proto_entry<describe>;
  entry.check_attrs = shape_entry<check>;
  if (with_count) given.emplace("count", 1);
  return check_attrs(Op(entry, "mine"), given);
}

TEST(Attribute, SurvivesTheCBoundary) {
  for (const Attribute& value : Attribute::List{{}, true, 3, 2.5, "text", Integers{1, 2}}) {
    Arena arena;
    EXPECT_TRUE(Attribute(value.raw(arena)) == value) << value.debug_string();
  }
}

TEST(Attribute, IsReadOnlyAsItsOwnType) {
  EXPECT_EQ(Attribute(Integers{1, 2}).as<Integers>(), (Integers{1, 2}));
  EXPECT_REFUSED(Attribute(2.0).as<Index>(), "the attr is 2.0, not an int");
  EXPECT_REFUSED(Attribute("a").as<Integers>(), "the attr is 'a', not a list");
  EXPECT_REFUSED(AttributeMap().get<bool>("flag"), "there is no attr named 'flag'");
}

TEST(CheckAttrs, FillsInDefaults) {
  const AttributeMap attrs = checked({});
  EXPECT_EQ(attrs.get<double>("scale"), 0.5);
  EXPECT_EQ(attrs.get<Integers>("stride"), (Integers{1, 1}));
  EXPECT_EQ(attrs.get<std::string>("mode"), "max");
  EXPECT_TRUE(attrs.at("flags").is_none());
}

TEST(CheckAttrs, GivesEachValueItsDeclaredType) {
  const AttributeMap attrs =
      checked({{"scale", 2}, {"stride", 3}, {"dtype", DType::kInt8}, {"flags", true}});
  EXPECT_EQ(attrs.get<double>("scale"), 2.0);
  EXPECT_EQ(attrs.get<Integers>("stride"), (Integers{3, 3}));
  EXPECT_EQ(attrs.get<std::string>("dtype"), "int8");
  EXPECT_EQ(attrs.at("flags").debug_string(), "[True]");
  EXPECT_TRUE(checked(attrs) == attrs);
}

TEST(CheckAttrs, RefusesWhatDoesNotFit) {
  const std::pair<AttributeMap, const char*> mistakes[] = {
      {{{"count", 1.5}}, "pool: count is 1.5, but needs the type int  [fake.yaml:3]"},
      {{{"count", true}}, "count is True, but needs the type int"},
      {{{"count", Attribute()}}, "count is None, but needs the type int"},
      {{{"count", 0}}, "pool: needs count > 0, but count = 0  [fake.yaml:9]"},
      {{{"stride", Integers{1, 2, 3}}}, "stride is [1, 2, 3], but needs the type int[2]"},
      {{{"flags", Integers{2}}}, "needs the type list[bool] | None"},
      {{{"mode", "meen"}}, "needs the type enum[mean, max]; did you mean 'mean'?"},
      {{{"scael", 1}}, "there is no attr named 'scael'; did you mean 'scale'?"},
  };
  for (const auto& mistake : mistakes) EXPECT_REFUSED(checked(mistake.first), mistake.second);
  EXPECT_REFUSED(checked({}, /*with_count=*/false), "the attr count is missing");
}

}  // namespace
}  // namespace opsmith
