"""What both back ends need of LLVM."""

import os
import threading
from typing import Any

from llvmlite import binding

lock = threading.RLock()
"""Held while LLVM is in use, so that a forked child never inherits it in mid-operation."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def parse(text: str) -> Any:
    module = binding.parse_assembly(text, binding.create_context())
    module.verify()
    return module


def optimise(module: Any, machine: Any) -> None:
    """Run LLVM's usual passes, without its vectorisers: a kernel's author has chosen its lanes."""
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
