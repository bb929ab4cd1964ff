"""Sharing out the page faults of a new array among the threads."""

import numpy as np

from texels.compiler import Array, Span, Value, count, maximum, minimum
from texels.runtime._arguments import address_of
from texels.runtime._arrays import Native
from texels.runtime._devices import CPU
from texels.runtime._kernel import compiled
from texels.runtime._pool import thread_count

PAGE_BYTES, HUGE_PAGE_BYTES = 1 << 12, 1 << 21
LEAST_THREADS, LEAST_BYTES = 4, 8 * HUGE_PAGE_BYTES


@compiled(host_only=True, grain=2)
def _touch(span: Span, memory: Array, lead: Value) -> None:
    start, stop = (k * HUGE_PAGE_BYTES - lead for k in (span.first, span.first + span.length))
    for at in count(maximum(start, 0), minimum(stop, memory.size), PAGE_BYTES):
        memory[at] = 0


def prefaulted(array: Native) -> Native:
    """Return a new, flat array that threads are about to fill, with its pages in place.

    Threads that first write to the same huge page at once each clear a page, and all but one are
    thrown away. Here each page has one thread. The array's contents are undefined.
    """
    if (
        array.nbytes >= LEAST_BYTES
        and isinstance(array, np.ndarray)
        and thread_count() >= LEAST_THREADS
    ):
        lead = address_of(array) % HUGE_PAGE_BYTES
        _touch.run(CPU, -(-(lead + array.nbytes) // HUGE_PAGE_BYTES), array.view(np.uint8), lead)
    return array
