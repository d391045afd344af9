"""`tilecc cache`."""

from datetime import datetime

import click

from tilecc.cli.terminal import Failure, show
from tilecc.jit import cache, tuning_records


@click.command("cache")
@click.argument("action", type=click.Choice(["list", "clear"]), default="list")
@click.option("--clear", is_flag=True, help="The same as `clear`.")
def command(action: str, clear: bool) -> None:
    """List the compiled kernels and tuning records on disk, or remove them all."""
    if clear or action == "clear":
        _clear()
        return
    listed = [(entry, cache.summary(entry)) for entry in cache.entries()]
    listed += [(entry, tuning_records.summary(entry)) for entry in tuning_records.entries()]
    for entry, summary in listed:
        show(f"{datetime.fromtimestamp(entry.used):%Y-%m-%d %H:%M} {entry.size / 1024:8.1f} KiB  {summary}")
    show(usage())


def usage() -> str:
    kernels, records = cache.entries(), tuning_records.entries()
    megabytes = sum(entry.size for entry in kernels) / 2**20
    return (
        f"{len(kernels)} kernels ({megabytes:.1f} of {cache.capacity() / 2**20:g} MiB) and "
        f"{len(records)} tuning records in {cache.directory()}"
    )


def _clear() -> None:
    entries = [*cache.entries(), *tuning_records.entries()]
    for entry in entries:
        entry.remove()
    if kept := [entry for entry in entries if entry.path.exists()]:
        raise Failure(f"cannot remove {len(kept)} entries; check the permissions of {cache.directory()}")
    show(f"removed {len(entries)} entries from {cache.directory()}")
