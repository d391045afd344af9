"""`tilecc explain`."""

import re
from importlib.resources import files

import click

from tilecc.cli.terminal import Failure, show


def explanations() -> dict[str, str]:
    """The section of codes.md for each diagnostic code, from its heading on."""
    text = files(__package__).joinpath("codes.md").read_text(encoding="utf-8")
    return {section[:5]: section.strip() for section in re.split(r"^## ", text, flags=re.MULTILINE)[1:]}


def _for_terminal(section: str) -> str:
    def indented(block: re.Match[str]) -> str:
        return "\n".join(f"    {line}".rstrip() for line in block[1].splitlines())

    return re.sub(r"```\w+\n(.*?)```", indented, section, flags=re.DOTALL)


@click.command("explain")
@click.argument("code", required=False)
def command(code: str | None) -> None:
    """Explain a diagnostic such as E0301, or list them all."""
    known = explanations()
    if code is None:
        show("\n".join(section.partition("\n")[0] for section in known.values()))
    elif (section := known.get(code.upper())) is None:
        raise Failure(f"there is no diagnostic `{code}`; `tilecc explain` lists them")
    else:
        show(_for_terminal(section))
