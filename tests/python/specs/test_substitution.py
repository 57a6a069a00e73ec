"""Size expressions of one op are substituted into another's, whose loops may use the same names."""

from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, INTS, make

I, J = (make("local", INT, value=name) for name in "ij")  # noqa: E741
ITEMS = make("attr", INTS, value="items")
LOOP = make("for", INTS, build.arithmetic("-", I, J), I, ITEMS, build.TRUE)


def values(loop, **outer):
    given = {make("local", INT, value=name): build.const(value) for name, value in outer.items()}
    given[ITEMS] = build.list_of([build.const(10), build.const(20)])
    return [item.integer for item in build.substitute(loop, given).args]


def test_a_loop_hides_an_outer_local_of_the_same_name():
    assert values(LOOP, i=5, j=1) == [9, 19]


def test_a_loop_does_not_capture_a_local_that_is_put_into_it():
    assert values(build.substitute(LOOP, {J: I}), i=3) == [7, 17]
