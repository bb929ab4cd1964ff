"""GNU Radio's side of receiver.py, for the Python that has GNU Radio: `WORK INPUT OUTPUT`.

It prints the processor seconds that the flowgraph took on one core, with its input already in memory.
"""

import os
import sys
import time

import numpy as np
from gnuradio import blocks, digital, fec, filter, gr

FRAME_BITS, PER_SYMBOL, FILTERS = 8192, 4, 32


def viterbi(path):
    soft = np.clip(128 - 40 * np.fromfile(path, np.float32), 0, 255).astype(np.uint8)
    code = fec.cc_decoder.make(FRAME_BITS, 7, 2, [79, -109], 0, -1, fec.CC_STREAMING, False)
    return blocks.vector_source_b(soft), fec.decoder(code, 1, 1), blocks.vector_sink_b(1, len(soft))


def demodulator(path):
    samples, rate = np.fromfile(path, np.complex64), FILTERS * PER_SYMBOL
    taps = filter.firdes.root_raised_cosine(FILTERS, rate, 1, 0.35, 11 * rate)
    qpsk = digital.constellation_qpsk().base()
    detector = digital.TED_SIGNAL_TIMES_SLOPE_ML
    clock = digital.symbol_sync_cc(
        detector, PER_SYMBOL, 0.01, 1.0, 1.0, 0.05, 1, qpsk, digital.IR_PFB_MF, FILTERS, taps
    )
    sink = blocks.vector_sink_c(1, len(samples) // PER_SYMBOL)
    return blocks.vector_source_c(samples), clock, digital.costas_loop_cc(0.01, 4), sink


if __name__ == "__main__":
    work, source, target = sys.argv[1:]
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    chain, times = {"viterbi": viterbi, "demodulator": demodulator}[work](source), []
    graph = gr.top_block()
    graph.connect(*chain)
    for _ in range(3):
        chain[0].rewind()
        chain[-1].reset()
        start = time.process_time()
        graph.run()
        times.append(time.process_time() - start)
    np.array(chain[-1].data()).astype(np.uint8 if work == "viterbi" else np.complex64).tofile(
        target
    )
    print(min(times))
