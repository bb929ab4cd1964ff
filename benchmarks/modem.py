"""The modem beside NumPy, komm and Sionna; with --device cuda, beside the GPU's own limits."""

import time
from functools import partial

import numpy as np
from harness import arguments, gpu_seconds, heading, peak_bytes, race, row

import texels as tx

NAMES = "nr_qpsk", "nr_16qam", "nr_256qam"
SYMBOLS = 10**6
N0 = 0.05
RANDOM = np.random.default_rng(0)


def compare(work, name, ours, peers, same):
    """`peers` maps a name to a call and the symbols it takes. Slow ones are given fewer."""
    answer = ours()
    for call, count in peers.values():
        same(answer[:count], np.asarray(call()))
    times = race({"texels": ours} | {k: call for k, (call, _) in peers.items()}, 9, patience=0.5)
    rates = {k: count / times[k] / 1e6 for k, (_, count) in peers.items()}
    rate, best = SYMBOLS / times["texels"] / 1e6, max(rates, key=rates.get)
    memory = peak_bytes(ours) / 1e6
    row(work, name, f"{rate:.0f}", best, f"{rates[best]:.4g}", f"{rate / rates[best]:.1f}", memory)


def agree_but_for_ties(ours, theirs):
    assert np.mean(ours != theirs) < 1e-4


def against_peers(name, only):
    import komm
    import torch
    from sionna.phy.mapping import Demapper

    torch.set_num_threads(1)
    c = tx.modem.constellation(name)
    bits = c.bits_per_symbol
    data = RANDOM.integers(0, 256, SYMBOLS * bits // 8, np.uint8)
    labels, table = tx.bits.unpack(data, f"u{bits}").astype(np.intp), c.points.astype("c8")
    y = (table[labels] + RANDOM.normal(0, (N0 / 2) ** 0.5, 2 * SYMBOLS).view(complex)).astype("c8")
    square = komm.QAMConstellation(len(c), deltas=2 * abs(c.points.real).min())
    ours_of = c.decide(square.matrix.ravel())
    labeling = komm.Labeling(c.demodulate_bits(square.matrix))
    few = SYMBOLS * 4 // len(c)
    close = partial(np.testing.assert_allclose, atol=2e-3, rtol=1e-4)

    def sionna(method):
        demapper = Demapper(method, "qam", bits, device="cpu")
        return lambda: demapper(torch.from_numpy(y[:few]), torch.tensor(N0)).numpy(), few

    def either_sign(ours, theirs):
        theirs = theirs.reshape(ours.shape)
        close(ours, theirs * np.sign(np.vdot(ours, theirs)))

    cases = {
        "bytes to symbols": (
            lambda: c.modulate(data),
            {"NumPy take": (lambda: table.take(labels), SYMBOLS)},
            np.testing.assert_array_equal,
        ),
        "hard decisions": (
            lambda: c.decide(y),
            {"komm": (lambda: square.closest_indices(y), SYMBOLS)},
            lambda ours, theirs: agree_but_for_ties(ours, ours_of[theirs]),
        ),
        "max-log": (lambda: c.llr(y, N0, "maxlog"), {"Sionna": sionna("maxlog")}, either_sign),
        "exact": (
            lambda: c.llr(y, N0),
            {
                "Sionna": sionna("app"),
                "komm": (lambda: labeling.marginalize(square.posteriors(y[:few], N0)), few),
            },
            either_sign,
        ),
    }
    for work, case in cases.items():
        if only in f"{work} {name}":
            compare(work, name, *case)


def against_the_gpu():
    import cupy

    heading("work", "G symbols/s", "limit", "of the limit")
    data = cupy.random.randint(0, 256, 1 << 26, np.uint8)
    qpsk, qam = map(tx.modem.constellation, ("nr_qpsk", "nr_256qam"))
    out = qpsk.modulate(data)
    np.testing.assert_array_equal(out[-4000:].get(), qpsk.modulate(data[-1000:].get()))
    took = gpu_seconds(lambda: qpsk.modulate(data, out=out))
    fill = min(gpu_seconds(partial(whole.fill, 0)) for whole in (out, out.view(complex)))
    row("QPSK from bytes, 2²⁸", out.size / took / 1e9, "filling the output", fill / took)
    y = qam.modulate(data) + 0.03 * cupy.random.standard_normal(1 << 27, "f4").view("c8")
    for method in "maxlog", "exact":
        soft = qam.llr(y, N0, method)
        wanted = qam.llr(y[-999:].get(), N0, method)
        np.testing.assert_allclose(soft[-999:].get(), wanted, atol=1e-3)
        took = gpu_seconds(partial(qam.llr, y, N0, method, out=soft))
        copy = 2 * soft.nbytes / gpu_seconds(partial(cupy.copyto, out, soft.view("c8").ravel()))
        share = (y.nbytes + soft.nbytes) / took / copy
        row(f"{method}, 256-QAM, 2²⁶", y.size / took / 1e9, f"copy, {copy / 1e9:.0f} GB/s", share)


def simulation(device):
    heading("simulate_ber", "channel", "G bits/s")
    for name in *NAMES, "dvbs2_32apsk_3_4":
        for channel in "awgn", "rayleigh":
            c, bits = tx.modem.constellation(name), 4e7 if device == "cpu" else 4e10
            run = partial(tx.modem.simulate_ber, c, 8, channel=channel, errors=None, device=device)
            run(max_bits=1)
            row(name, channel, bits / race({name: partial(run, max_bits=bits)}, 2)[name] / 1e9)
    if device != "cpu":
        start, c = time.perf_counter(), tx.modem.constellation("nr_qpsk")
        rates = tx.modem.simulate_ber(c, 13.06, errors=100, max_bits=1e13, device=device)
        print(f"\n{rates}\nA rate of 1e-10, to 100 errors: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    options = arguments(__doc__)
    if options.device != "cpu":
        against_the_gpu()
    elif options.only != "simulate":
        heading("work", "table", "M symbols/s", "fastest peer", "M symbols/s", "ratio", "peak MB")
        for name in NAMES:
            against_peers(name, options.only)
    if options.only in "simulate":
        simulation(options.device)
