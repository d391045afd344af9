"""Lists and generators, in the places where they are consumed at once."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tilecc.compiler.frontend.assignment import assign
from tilecc.compiler.frontend.branches import condition
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.liveness import assigned_in
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import constant_bool


def evaluate_unnamed(cx: Context, node: ast.expr) -> Any:
    """A list or generator that has no name cannot change, so it is as good as a tuple."""
    if isinstance(node, ast.List):
        return cx.evaluate(ast.copy_location(ast.Tuple(node.elts), node))
    if not isinstance(node, ast.GeneratorExp | ast.ListComp):
        return cx.evaluate(node)
    return tuple(items_on_demand(cx, node))


def evaluate_listed(cx: Context, node: ast.expr) -> Any:
    """As `evaluate_unnamed`, for a place where Python would run a generator's body late, or only in part."""
    return cx.evaluate(node) if isinstance(node, ast.GeneratorExp) else evaluate_unnamed(cx, node)


def items_on_demand(cx: Context, node: ast.GeneratorExp | ast.ListComp) -> Iterator[Any]:
    """Each item is translated when it is asked for, in the comprehension's own frame."""
    outer = cx.frame
    first = evaluate_listed(cx, node.generators[0].iter)
    names = frozenset().union(*map(assigned_in, node.generators))
    inner = cx.frame = replace(outer, variables={}, locals=names, enclosing=outer)
    for item in _generate(cx, node.elt, node.generators, first):
        cx.frame = outer
        yield item
        cx.frame = inner
    cx.frame = outer


def _generate(
    cx: Context, element: ast.expr, clauses: list[ast.comprehension], sequence: Any
) -> Iterator[Any]:
    clause, *rest = clauses
    for item in items_of(cx, sequence):
        assign(cx, clause.target, item)
        if not all(constant_bool(condition(cx, test), "a comprehension's condition") for test in clause.ifs):
            continue
        if rest:
            yield from _generate(cx, element, rest, evaluate_listed(cx, rest[0].iter))
        else:
            yield cx.evaluate(element)


def evaluate_all(
    cx: Context, nodes: list[ast.expr], evaluate: Callable[[Context, ast.expr], Any]
) -> list[Any]:
    """The items of a tuple or the arguments of a call, with each `*` spread."""
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += items_of(cx, evaluate_unnamed(cx, node.value))
        else:
            items.append(evaluate(cx, node))
    return items
