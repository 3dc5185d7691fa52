"""Rewrites a parsed template so that conditions, comparisons and filters read cells by meaning.

Jinja alone would take the text `false` as true, and would put `9.50` after `10`.
"""

from typing import Any, NamedTuple

from jinja2 import nodes

ROW = "row"
"""The one variable of a rewritten template, which holds the cells by column."""


class Rewritten(NamedTuple):
    node: Any
    columns: list[str]
    """The columns whose values the node may print, in order."""

    @property
    def column(self) -> str:
        """The column to blame if the node's value cannot be read, or "" for a constant."""
        return self.columns[0] if self.columns else ""


def rewrite(node: Any, shown: set[str] | None = None) -> Rewritten:
    """Rewrite a node and its children.

    If the node is a condition, `shown` holds the columns that its branches print. Else it is None.
    """
    match node:
        case nodes.Not():
            node.node = rewrite(node.node, shown or set()).node
            return Rewritten(node, [])
        case nodes.And() | nodes.Or():
            return _and_or(node, shown)
        case nodes.Compare():
            return _comparison(node)
    value = _value(node)
    if shown is None or isinstance(node, nodes.Test):
        return value
    return _filtered("condition" if value.column in shown else "flag", value)


def _and_or(node: nodes.And | nodes.Or, shown: set[str] | None) -> Rewritten:
    right = rewrite(node.right, shown)
    if shown is None and isinstance(node, nodes.Or):  # `name or 'friend'` prints what it tests
        left = _filtered("condition", rewrite(node.left))
        columns = left.columns + right.columns
    else:
        left = rewrite(node.left, set(right.columns) if shown is None else shown)
        columns = right.columns
    node.left, node.right = left.node, right.node
    return Rewritten(node, list(dict.fromkeys(columns)))


def _comparison(node: nodes.Compare) -> Rewritten:
    sides = [rewrite(node.expr), *(rewrite(operand.expr) for operand in node.ops)]
    links = tuple(
        (operand.op, (left.column, right.column))
        for operand, left, right in zip(node.ops, sides, sides[1:], strict=False)
    )
    first, *rest = (side.node for side in sides)
    if len(links) == 1:  # the usual case, which is quicker without the loop
        name, arguments = "compare", [nodes.Const(links[0][0]), *rest, nodes.Const(links[0][1])]
    else:
        name, arguments = "chain", [nodes.Const(links), *rest]
    return Rewritten(nodes.Filter(first, name, arguments, [], None, None), [])


def _value(node: Any) -> Rewritten:
    if isinstance(node, nodes.Name):
        cell = nodes.Getitem(nodes.Name(ROW, "load"), nodes.Const(node.name), "load")
        return Rewritten(cell, [node.name])
    if isinstance(node, nodes.Neg):
        return _filtered("negative", rewrite(node.node))
    columns = []
    for field, content in node.iter_fields(exclude=("test",)):
        children = content if isinstance(content, list) else [content]
        if all(isinstance(child, nodes.Node) for child in children):
            parts = list(map(rewrite, children))
            columns += [column for part in parts for column in part.columns]
            rewritten = [part.node for part in parts]
            setattr(node, field, rewritten if isinstance(content, list) else rewritten[0])
    value = Rewritten(node, list(dict.fromkeys(columns)))
    if isinstance(node, nodes.If | nodes.CondExpr):
        node.test = rewrite(node.test, set(columns)).node
    elif isinstance(node, nodes.Filter | nodes.Test):
        node.args.insert(0, nodes.Const(value.column))
    return value


def _filtered(name: str, value: Rewritten) -> Rewritten:
    call = nodes.Filter(value.node, name, [nodes.Const(value.column)], [], None, None)
    return Rewritten(call, value.columns)
