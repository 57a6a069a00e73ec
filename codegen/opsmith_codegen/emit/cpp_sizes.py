"""Size expressions as C++, for a shape function whose `Shapes` is called `s`."""

from __future__ import annotations

from opsmith_codegen.emit import cpp
from opsmith_codegen.formula.expressions import ATOM, Names, Text, operation, wrapped
from opsmith_codegen.sizes.build import COMPARISONS, NOTHING, ONE, TRUE
from opsmith_codegen.sizes.expr import INT, INTS, SYMBOLS, Expr, walk

_FUNCTIONS = {
    "//": "floor_divide",
    "%": "remainder",
    "/": "divide",
    "**": "power",
    "index": "at",
    "float": "real",
    **{name: name for name in ("present", "sum", "prod", "min", "max", "back")},
}


def _may_be_undecided(expr: Expr) -> bool:
    """Whether it compares something that may be an unknown dim."""
    compared = (part.args[0] for part in walk(expr) if part.op in ("if", "min", "max"))
    return any(
        part.op in ("dim", "shape") or (part.op, part.type) == ("local", INT)
        for part in walk(*compared)
    )


class CppSizes:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._named: dict[Expr, str] = {}
        self.used: dict[Expr, None] = {}
        """The symbols and lets met so far, each after those that it uses."""

    def name(self, expr: Expr) -> str:
        if expr.op != "local":
            self.used |= {e: None for e in walk(expr) if e.op in (*SYMBOLS, "let")}
        if expr.op in SYMBOLS:
            return cpp.identifier(expr.name)
        if expr not in self._named:
            self._named[expr] = self._names.fresh(cpp.identifier(expr.name))
        return self._named[expr]

    def text(self, expr: Expr) -> str:
        return self._spell(expr)[0]

    def exact(self, expr: Expr) -> str:
        """With exactly the C++ type of its size type, where deduction or `?:` needs that."""
        is_loose = expr.op == "dim" or (expr.op == "const" and expr.type == INT)
        return f"{cpp.size_type(expr.type)}({self.text(expr)})" if is_loose else self.text(expr)

    def dim(self, expr: Expr) -> str:
        """An int that is unknown, not an error, if it cannot be decided before run time."""
        if expr.type == INT and _may_be_undecided(expr):
            return f"sizes::or_unknown({cpp.thunk(self.exact(expr))})"
        return self.text(expr)

    def _call(self, function: str, *args: Expr) -> Text:
        return f"{function}({', '.join(map(self.exact, args))})", ATOM

    def _spell(self, expr: Expr) -> Text:
        op, args, kind = expr.op, expr.args, cpp.size_type(expr.type)
        if op in ("==", "!=") and args[0].type == INTS:
            return ("!" * (op == "!=") + self._call("sizes::equal", *args)[0]), 8
        if op in ("+", "-", "*", *COMPARISONS):
            left = (
                (self.exact(args[0]), ATOM)
                if args[0].op == args[1].op == "const"
                else self._spell(args[0])
            )
            return operation(op, [left, self._spell(args[1])])
        if op in _FUNCTIONS:
            return self._call(f"sizes::{_FUNCTIONS[op]}", *args)
        if op in ("list", "join", "for", "slice", "range", "sorted", "broadcast", "all", "any"):
            return self._list(expr), ATOM
        first = (
            wrapped(self._spell(args[0]), ATOM)
            if args and args[0] is not NOTHING and op != "let"
            else ""
        )
        match op:
            case "const":
                if isinstance(expr.value, str):
                    return cpp.text_value(expr.value), ATOM
                return ("{}", ATOM) if expr.value is None else (cpp.number(expr.value), 8)
            case "neg" | "not" | "is_none":
                return ("-" if op == "neg" else "!") + first, 8
            case "and" | "or":
                joined = (wrapped(self._spell(arg), 1) for arg in args)
                return f" {'&&' if op == 'and' else '||'} ".join(joined), 0
            case "if":
                test, a, b = (
                    wrapped(self._spell(args[0]), 1),
                    *(self._as(arg, kind) for arg in args[1:]),
                )
                return f"{test} ? {a} : {b}", 0
            case "in":
                return self._call("sizes::contains", args[1], args[0])
            case "broadcast_dim":
                return f"s.broadcast_dim({{{', '.join(map(self.text, args))}}})", ATOM
            case "shape" | "is_integer":
                return f"{first}.{op}()", ATOM
            case "len" | "integer":
                return f"Int({first}.{'size' if op == 'len' else op}())", ATOM
            case "boxed" if args[0].type == INT:
                return f"Scalar(Int({self.text(args[0])}).get())", ATOM
            case "boxed" | "shaped" | "optional":
                return f"{kind}({first})", ATOM
            case "undefined":
                return f"sizes::present(Optional<{kind}>())", ATOM
        return self.name(expr) + "()" * (op == "let"), ATOM

    def _as(self, expr: Expr, kind: str) -> str:
        if expr.op == "list" and not expr.args:
            return f"{kind}()"
        return wrapped((self.exact(expr), ATOM if expr.op == "const" else self._spell(expr)[1]), 1)

    def _loops(self, expr: Expr, head: str, statement: str, *after: str) -> str:
        """A lambda that runs `statement` for each item of a comprehension."""
        lines = [statement]
        for i in reversed(range(1, len(expr.args), 3)):
            local, items, condition = expr.args[i : i + 3]
            lines = lines if condition is TRUE else cpp.block(f"if ({self.text(condition)})", lines)
            is_used = local in walk(expr.args[0], *expr.args[i + 2 :])
            variable = f"{'' if is_used else '[[maybe_unused]] '}const auto& {self.name(local)}"
            lines = cpp.block(f"for ({variable} : {self.text(items)})", lines)
        return "\n".join(cpp.block(head, [*lines, *after]))

    def _list(self, expr: Expr) -> str:
        op, args, item = expr.op, expr.args, cpp.size_type(expr.type.item)
        match op:
            case "list" | "join":
                parts = ", ".join(map(self.dim, args))
                return f"s.{op}<{item}>({{{parts}}})" if args else f"{cpp.size_type(expr.type)}()"
            case "for":
                loops = self._loops(expr, "[&](const auto& _add)", f"_add({self.dim(args[0])});")
                return f"s.collect<{item}>({loops})"
            case "slice":
                bounds = args[1:3] if args[3] is ONE else args[1:]
                return f"s.slice({', '.join(map(self.exact, (args[0], *bounds)))})"
            case "all" | "any" if args[0].op == "for":
                test = wrapped(self._spell(args[0].args[0]), ATOM)
                stop = f"if (!{test}) return false;" if op == "all" else f"if ({test}) return true;"
                return (
                    self._loops(args[0], "[&]", stop, f"return {cpp.number(op == 'all')};") + "()"
                )
            case "all" | "any":
                found = (
                    f"sizes::contains({self._as(args[0], 'Span<bool>')}, {cpp.number(op == 'any')})"
                )
                return found if op == "any" else f"(!{found})"
            case "broadcast":
                text = self.text(args[0])
                for arg in args[1:]:
                    text = f"s.broadcast({text}, {self.text(arg)})"
                return text
        return self._call(f"s.{op}", *args)[0]
