"""`tilecc cache`."""

from datetime import datetime

import click

from tilecc.cli.terminal import Failure, show
from tilecc.jit import cache


@click.command("cache")
@click.argument("action", type=click.Choice(["list", "clear"]), default="list")
@click.option("--clear", is_flag=True, help="The same as `clear`.")
def command(action: str, clear: bool) -> None:
    """List the disk cache, or clear it."""
    if clear or action == "clear":
        _clear()
        return
    for entry in cache.entries():
        used = datetime.fromtimestamp(entry.used)
        show(f"{used:%Y-%m-%d %H:%M} {entry.size / 1024:8.1f} KiB  {entry.summary()}")
    show(usage())


def usage() -> str:
    entries = cache.entries()
    megabytes = sum(entry.size for entry in entries) / 2**20
    return (
        f"{len(entries)} entries, {megabytes:.1f} of {cache.capacity() / 2**20:g} MiB, in {cache.directory()}"
    )


def _clear() -> None:
    entries = cache.entries()
    for entry in entries:
        entry.remove()
    if kept := [entry for entry in entries if entry.path.exists()]:
        raise Failure(f"cannot remove {len(kept)} entries; check the permissions of {cache.directory()}")
    show(f"removed {len(entries)} entries from {cache.directory()}")
