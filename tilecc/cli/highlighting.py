"""Syntax colouring of each stage, for the terminal and for HTML."""

from typing import Any, ClassVar

from pygments import highlight, token
from pygments.formatters import HtmlFormatter, TerminalFormatter
from pygments.lexer import Lexer, RegexLexer
from pygments.lexers import get_lexer_by_name


class _IrLexer(RegexLexer):  # type: ignore[misc]
    """Serves MLIR, LLVM IR and PTX alike."""

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"//.*|(?<!\S);.*", token.Comment),
            (r'"[^"\n]*"', token.String),
            (r"[%@^$][\w.$]+", token.Name.Variable),
            (r"![\w.]+|#[\w.]+", token.Keyword.Type),
            (r"(?:[su]?i|bf|f)\d\w*", token.Keyword.Type),
            (r"[A-Za-z_]*\.[\w.:]*\w", token.Keyword),
            (r"-?\d[\w.]*", token.Number),
            (r"\w+|\s+|.", token.Text),
        ]
    }


def _lexer(stage: str) -> Lexer:
    return get_lexer_by_name("python", stripnl=False) if stage == "source" else _IrLexer(stripnl=False)


def for_terminal(text: str, stage: str) -> str:
    return str(highlight(text, _lexer(stage), TerminalFormatter()))


def html_lines(text: str, stage: str) -> list[str]:
    """Escaped markup, one entry for each line of the text."""
    return str(highlight(text, _lexer(stage), HtmlFormatter(nowrap=True))).removesuffix("\n").split("\n")
