"""A warning for an option that takes one value and is given several."""

import warnings
from collections import Counter
from typing import Any

from typer.core import TyperCommand


class WarnOfRepeats(TyperCommand):
    """A command that says so when a later value of an option overrides an earlier one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                message = f"{option.opts[0]} is given {count} times, and only the last is used"
                warnings.warn(message, stacklevel=1)
        return super().parse_args(ctx, args)
