"""`--threads`, which every command takes."""

from typing import Annotated, Any

import typer

import texels
from texels.cli._repeats import WarnOfRepeats


def _template(
    threads: Annotated[
        int | None, typer.Option(min=1, help="CPU threads; by default, one for each core.")
    ] = None,
) -> None: ...


class Command(WarnOfRepeats):
    """A command with one more option, which is applied before its function is called."""

    def __init__(self, *arguments: Any, params: list[Any], **options: Any) -> None:
        template = typer.Typer(add_completion=False)
        template.command()(_template)
        threads = typer.main.get_command(template).params[0]
        super().__init__(*arguments, params=[*params, threads], **options)

    def invoke(self, ctx: Any) -> Any:
        if (threads := ctx.params.pop("threads")) is None:
            return super().invoke(ctx)
        if ctx.params.get("scheduler") is not None:
            raise ValueError(
                "--threads does not reach a cluster's workers: omit it with --scheduler"
            )
        texels.set_threads(threads)
        try:
            return super().invoke(ctx)
        finally:
            texels.set_threads(None)
