"""Which DVB-S2 or 3GPP table carries the most at this noise? Measure it from exact soft bits."""

import numpy as np

import texels as tx

random = np.random.default_rng(0)
payload = random.integers(0, 256, 60_000, np.uint8)
sent = np.unpackbits(payload)
noise_variance = 10 ** (-12 / 10)  # Es/N0 = 12 dB

print(f"Shannon's limit: {np.log2(1 + 1 / noise_variance):.2f} bits a symbol")
for name in "nr_qpsk", "dvbs2_8psk", "nr_16qam", "dvbs2_16apsk_3_4":
    c = tx.modem.constellation(name)
    symbols = c.modulate(payload)
    noise = random.normal(0, np.sqrt(noise_variance / 2), 2 * len(symbols)).view(complex)
    llr = c.llr(symbols + noise, noise_variance, dtype=np.float32).ravel()
    doubt = np.logaddexp(0, np.where(sent, llr, -llr)).mean() / np.log(2)
    wrong = np.mean((llr < 0) != sent)
    print(f"{name:17} {c.bits_per_symbol * (1 - doubt):.2f} with a good code; raw BER {wrong:.1e}")
