"""Every change between two libraries, and which of them are allowed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from opsmith_codegen.changes import behaviour, signature
from opsmith_codegen.changes.pair import Pair
from opsmith_codegen.changes.revisions import ACCEPTED, Revision
from opsmith_codegen.changes.rules import USERS, Change, Rule
from opsmith_codegen.diagnostics import Mistake, Position, Report, did_you_mean
from opsmith_codegen.emit.registration import callees
from opsmith_codegen.library import Library, deep_recursion

_REACH_CALLERS = (
    *(Rule.OP_ADDED, Rule.OP_REMOVED, Rule.VERSION_RAISED, Rule.FORMULA_CHANGED),
    *(Rule.CHECK_ADDED, Rule.CALLEE_CHANGED),
)
"""The changes to an op with a kernel that the formula of its caller does not show."""


def _loosened(pair: Pair) -> Iterator[Change]:
    """What would be refused if the change were undone."""
    back = pair.reversed()
    if gained := signature.lost_dtypes(back):
        yield pair.change(Rule.ARGUMENT_WIDENED, pair.new.position, f"it now also takes {gained}")
    for change in behaviour.newly_refused(back):
        if change.rule is Rule.CHECK_ADDED:
            message = change.message.replace(" now ", " no longer ", 1)
            yield pair.change(Rule.CHECK_REMOVED, pair.new.position, message)
        for old, new in pair.inputs:
            if change.position is old.position and change.rule is Rule.SHAPE_NARROWED:
                message = f"the input '{new.name}' takes more shapes, as {new.type_text}"
                yield pair.change(Rule.ARGUMENT_WIDENED, new.position, message)


def _of_pair(pair: Pair) -> Iterator[Change]:
    was, now = pair.old.version, pair.new.version
    if was != now:
        rule = Rule.VERSION_RAISED if now > was else Rule.VERSION_LOWERED
        message = f"its version went from {was} to {now}, so programs saved before will not load"
        yield pair.change(rule, pair.new.position, message)
    found = [*signature.changes(pair), *behaviour.changes(pair)]
    yield from found
    if not any(change.breaks & USERS for change in found):
        yield from _loosened(pair)


def _texts(library: Library | None) -> dict[str, str]:
    return {op.name: op.spec.position.source.text for op in library.ops} if library else {}


def _changes(old: Library | None, new: Library | None, names: set[str]) -> list[Change]:
    before, after = _texts(old), _texts(new)
    edited = {name for name, _ in before.items() ^ after.items()}

    @cache
    def of_op(name: str) -> list[Change]:
        if not (old and new and name in before and name in after):
            rule, library = (Rule.OP_ADDED, new) if name in after else (Rule.OP_REMOVED, old)
            assert library
            message = "the op is new" if name in after else "the op was removed"
            return [Change(name, rule, library.spec_of(name).position, message, rule.breaks)]
        pair = Pair(name, old, new)
        # Operators and derivatives use built-in ops that no formula names.
        reached = edited if new.is_builtin else edited & new.depends_on(pair.new_op)
        if not reached:
            return []
        found = [*_of_pair(pair), *through_calls(pair)]
        if name in edited:
            return found
        culprits = ", ".join(f"'{n}'" for n in sorted(edited & new.depends_on(pair.new_op)))
        cause = f", through {culprits or 'an operator or a derivative'}"
        return [
            c if c.rule is Rule.CALLEE_CHANGED else replace(c, message=c.message + cause)
            for c in found
        ]

    def through_calls(pair: Pair) -> Iterator[Change]:
        called = [{op.name for op in callees(each)} for each in (pair.old_op, pair.new_op)]
        for name in sorted(called[0] & called[1]):
            forward = re.sub(r"(_grad)+$", "", name) if name not in before | after else name
            rules = _REACH_CALLERS if forward == name else (Rule.GRADIENT_CHANGED,)
            # Gradients may call each other, so only a forward call is followed further.
            if forward != pair.name and forward in before | after and forward not in following:
                following.add(pair.name)
                causes = [c.rule.id for c in of_op(forward) if c.rule in rules]
                following.discard(pair.name)
                if causes:
                    at = (pair.new.formula or pair.new).position
                    message = f"it calls the kernel of '{forward}', which has changed ({causes[0]})"
                    yield pair.change(Rule.CALLEE_CHANGED, at, message)

    following: set[str] = set()
    with deep_recursion():
        return [change for name in sorted(names) for change in of_op(name)]


def _accepted(old: Revision, new: Revision) -> dict[tuple[str, str], str]:
    """The reason for each op and rule. Only new lines count, so an old one hides nothing."""
    stale = Counter(line.strip() for line in (old.accepted.lines if old.accepted else ()))
    accepted, report = {}, Report()
    ids = [rule.id for rule in Rule]
    for number, line in enumerate(new.accepted.lines if new.accepted else ()):
        assert new.accepted
        stale[line.strip()] -= 1
        if stale[line.strip()] >= 0 or not line.strip() or line.lstrip().startswith("#"):
            continue
        with report.attempt():
            at = Position(new.accepted, number, 0, len(line))
            if not (match := re.fullmatch(r"\s*(\w+)\s+([\w-]+)\s*:\s*(\S.*?)\s*", line)):
                note = "write it like `old_op op-removed: nothing has used it since 1.2`"
                raise Mistake(at, "expected an op, a rule's id, a colon and a reason", note)
            if match[2] not in ids:
                raise Mistake(at, f"unknown rule '{match[2]}'", did_you_mean(match[2], ids))
            accepted[match[1], match[2]] = match[3]
    with new.named():
        report.finish()
    return accepted


def compare(old: Revision, new: Revision) -> list[Change]:
    every = {*_texts(old.library), *_texts(new.library)}
    changes = _changes(old.library, new.library, every & ((old.only | new.only) or every))
    raised = {change.op for change in changes if change.rule is Rule.VERSION_RAISED}
    accepted = _accepted(old, new)

    def allowed_by(change: Change) -> str | None:
        if reason := accepted.get((change.op, change.rule.id)):
            return f"{ACCEPTED}: {reason}"
        return "its version was raised" if change.op in raised else None

    return [replace(c, allowed_by=allowed_by(c)) if c.breaks else c for c in changes]
