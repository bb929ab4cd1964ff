"""`texels fluid`."""

import typer

app = typer.Typer()
