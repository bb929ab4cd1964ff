"""`texels demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import texels
from texels.cli._common import DeviceOption


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the pictures.")] = Path(
        "texels-demo"
    ),
    device: DeviceOption = "cpu",
) -> None:
    """Run every job on built-in inputs, check the answers, print the times and draw pictures."""
    from texels.demos import DEMOS
    from texels.runtime import resolve

    resolve(device)
    output.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    for job, run in DEMOS.items():
        with texels.timed() as times:
            found = run(output, device)
        print(f"{job}: {found}\n    {times}")
    print(f"All answers checked in {time.perf_counter() - start:.1f} s. Pictures are in {output}")
