"""Assignment to names, tuples and array elements."""

import ast
from typing import Any

from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.attributes import Word
from tilecc.compiler.frontend import arrays, operators
from tilecc.compiler.frontend.context import Context, handles, name_value
from tilecc.compiler.frontend.names import lookup
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import ArrayRef, Rejected, Value, WholeAxis, describe


def assign(cx: Context, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        cx.frame.variables[target.id] = value
        _name(cx, value, target.id)
        return
    with cx.at(target):
        if isinstance(target, ast.Tuple | ast.List):
            _unpack(cx, target.elts, items_of(cx, value))
        elif isinstance(target, ast.Subscript):
            arrays.set_item(cx, _array(cx, target), cx.evaluate(target.slice), value)
        else:
            raise _immutable_attribute()


def _immutable_attribute() -> Rejected:
    return Rejected("E0101", "an attribute cannot be assigned in a kernel", "use a NamedTuple's `_replace`")


def _name(cx: Context, value: Any, name: str) -> None:
    if isinstance(value, Value) and getattr(value.ssa.owner, "parent", None) is not cx.prologue:
        name_value(value.ssa, name)
    elif isinstance(value, ArrayRef) and value.selector is None:
        (array,) = value.candidates
        is_whole = not any(map(any, value.windows[value.info.ownership == "distributed" :]))
        if (
            is_whole
            and isinstance(array.owner, simt.AllocOp)
            and array.owner.array_name.data in ("shared", "local")
        ):
            array.owner.array_name = Word(name)
            name_value(array, name)


def _array(cx: Context, target: ast.Subscript) -> ArrayRef:
    base = cx.evaluate(target.value)
    if not isinstance(base, ArrayRef):
        advice = "build a new tile with `tc.where`" if isinstance(base, Value) and base.shape else ""
        raise Rejected("E0201", f"cannot assign to part of {describe(base)}", advice)
    return base


def _unpack(cx: Context, targets: list[ast.expr], items: tuple[Any, ...]) -> None:
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - position - 1)
            items = (*items[:position], items[position:end], *items[end:])
    if len(items) != len(targets):
        raise Rejected("E0201", f"cannot unpack {len(items)} values into {len(targets)} targets")
    for target, item in zip(targets, items, strict=True):
        if isinstance(item, WholeAxis) and not isinstance(target, ast.Name):
            raise item.needed()
        assign(cx, target.value if isinstance(target, ast.Starred) else target, item)


@handles(ast.AugAssign)
def augmented(cx: Context, node: ast.AugAssign) -> bool:
    target, name = node.target, operators.BINARY[type(node.op)][0]
    if isinstance(target, ast.Attribute):
        raise _immutable_attribute()
    if isinstance(target, ast.Name):
        with cx.at(target):
            old = lookup(cx, target)
        assign(cx, target, operators.in_place(cx, name, old, cx.evaluate(node.value)))
        return True
    with cx.at(target):
        array, index = _array(cx, target), cx.evaluate(target.slice)
        old = arrays.get_item(cx, array, index)
    new = operators.in_place(cx, name, old, cx.evaluate(node.value))
    with cx.at(target):
        arrays.set_item(cx, array, index, new)
    return True
