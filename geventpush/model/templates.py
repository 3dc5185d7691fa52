"""Compiles templates for personal text: a small part of Jinja2, over a row's columns.

gevent cannot interrupt a computation, so there are no loops, calls or arithmetic. A template takes
time and memory in proportion to its own length and its row's.
"""

from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import TemplateError, nodes
from jinja2.compiler import CodeGenerator, Frame, MacroRef
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.sandbox import ImmutableSandboxedEnvironment

from geventpush.errors import InputError, first_line
from geventpush.model.cooperative import give_way
from geventpush.model.template_filters import FILTERS, OPERATORS, TESTS
from geventpush.model.template_tree import ROW, rewrite

MAX_LENGTH = 16_384
MAX_PARTS = 500
"""The limit on names, constants, filters and the like, in all the texts that one device gets."""
MAX_NUMBER_IN_FILTER = 10_000
MAX_FILTERS_IN_A_ROW = 10

Row = dict[str, object]
"""One device's cells, by column."""

_ALLOWED = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.List, nodes.Tuple),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
    *(nodes.Concat, nodes.Neg, nodes.Filter, nodes.Test, nodes.Keyword),
)


class _GivingWay(Extension):
    """Lets other greenlets run during parsing, which can take 0.2 s for one long template."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            give_way()
            yield token


class _Generator(CodeGenerator):
    def write(self, x: str) -> None:
        give_way()
        super().write(x)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:  # noqa: N802
        """Read a cell without the sandbox's checks, since only `rewrite` can add this node."""
        self.write(f"{frame.symbols.ref(ROW)}[{node.arg.as_const()!r}]")

    def macro_def(self, macro_ref: MacroRef, frame: Frame) -> None:
        """Export the bare function. Jinja's wrapper takes longer over its one argument."""
        self.write("macro")


_environment = ImmutableSandboxedEnvironment(
    keep_trailing_newline=True,
    # Comments are off, so that "{#1}" in a text stays as it is.
    comment_start_string="\0{#",
    comment_end_string="#}\0",
    # The optimizer takes cubic time over a chain of `or` or `not`.
    optimized=False,
    extensions=[_GivingWay],
)
_environment.globals.clear()
_environment.filters = FILTERS | OPERATORS
_environment.tests = dict(TESTS)
_environment.code_generator_class = _Generator


def check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise InputError(f"The message's templates have over {MAX_PARTS} parts. Simplify them.")


class Template:
    """One compiled text of a message. `at` is its key, such as `message.title`.

    Raises InputError unless the source is a valid template within the limits.
    """

    def __init__(self, source: str, at: str) -> None:
        self._at = at
        if len(source) > MAX_LENGTH:
            raise InputError(f"`{at}` is a template of over {MAX_LENGTH:,} characters. Shorten it.")
        self.size = 0
        self.columns: set[str] = set()
        try:
            tree = _environment.parse(source)
            for part in tree.body:
                self._check(part, filters=0)
            self.size = max(self.size, 1)
            self.render = _compiled(tree)
        except (RecursionError, SyntaxError, MemoryError):
            raise InputError(f"`{at}` is a template that nests too deeply. Flatten it.") from None
        except (TemplateError, ValueError) as error:
            raise InputError(
                f"`{at}` is not a valid template: {first_line(error)}."
                " To show braces as they are, write {{ '{{' }}."
            ) from None

    def _check(self, part: nodes.Node, filters: int) -> None:
        """Refuse what is not allowed, and collect the size and the columns.

        `filters` counts the filters that the part's value will go through.
        """
        filters += isinstance(part, nodes.Filter)
        if fault := _fault_of(part, filters):
            raise InputError(
                f"`{self._at}` uses {fault}, which templates here cannot. They have columns,"
                f" constants, `if`, comparisons and the filters {', '.join(FILTERS)}."
                " Compute anything else in the audience."
            )
        self.size += 1
        check_parts(self.size)
        if isinstance(part, nodes.Name):
            part.name = part.name.lower()
            self.columns.add(part.name)
        for child in part.iter_child_nodes():
            self._check(child, filters)


def _fault_of(part: nodes.Node, filters: int) -> str | None:
    if not isinstance(part, _ALLOWED):
        return f"`{type(part).__name__}`"
    if not isinstance(part, nodes.Filter | nodes.Test):
        return None
    if (apply := (FILTERS if isinstance(part, nodes.Filter) else TESTS).get(part.name)) is None:
        return f"`{part.name}`"
    if part.dyn_args or part.dyn_kwargs or not _has_plain_arguments(part):
        return f"`{part.name}` with a column, or a number over {MAX_NUMBER_IN_FILTER:,}"
    if filters > MAX_FILTERS_IN_A_ROW:  # each `urlencode` makes its text longer
        return f"over {MAX_FILTERS_IN_A_ROW} filters on one value"
    if not _takes_its_arguments(apply, part):
        return f"`{part.name}` with arguments that it cannot take"
    return None


def _takes_its_arguments(apply: Callable[..., Any], call: nodes.Filter | nodes.Test) -> bool:
    arguments = [getattr(argument, "value", "") for argument in call.args]
    keywords = {str(keyword.key): getattr(keyword.value, "value", "") for keyword in call.kwargs}
    try:
        apply("1", "", *arguments, **keywords)
    except (TypeError, ValueError, AssertionError, ArithmeticError, TemplateError):
        return False
    return True


def _has_plain_arguments(call: nodes.Filter | nodes.Test) -> bool:
    """Whether the arguments are small constants.

    A row must not ask `round` for a billion digits.
    """
    return call.name == "default" or all(
        isinstance(argument, nodes.Const)
        and not (isinstance(argument.value, int | float) and argument.value > MAX_NUMBER_IN_FILTER)
        for argument in [*call.args, *(keyword.value for keyword in call.kwargs)]
    )


def _compiled(tree: nodes.Template) -> Callable[[Row], str]:
    """Compile the template as a macro, which renders many times faster than Jinja's `render`."""
    give_way()
    body = [rewrite(part).node for part in tree.body]
    give_way()
    macro = nodes.Template([nodes.Macro("render", [nodes.Name(ROW, "param")], [], body)])
    macro.set_environment(_environment).set_lineno(1)
    give_way()
    python = _environment.compile(macro, raw=True)
    give_way()
    code = compile(python, "<template>", "exec")
    module: Any = _environment.template_class.from_code(_environment, code, {}).module
    render: Callable[[Row], str] = module.render
    return render
