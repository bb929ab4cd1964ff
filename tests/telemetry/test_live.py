"""Live sources. Every socket here is on loopback, and is opened by the test."""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from telemetry_inputs import frames_of, packet, stream

from texels.coding import Link
from texels.telemetry import Frames, batches

LOOPBACK = "127.0.0.1"
PACKETS = [packet(bytes([0xA0 + k] * 9), count=k) for k in range(6)]


def assert_each_arrives(found, send):
    """A batch that waited for more bytes would block here for ever, since none is sent until it comes."""
    for k, one in enumerate(PACKETS):
        send(one[:8])
        later = threading.Timer(0.03, send, [one[8:]])
        later.start()
        batch = next(found)
        later.join()
        assert batch[81]["payload"].tolist() == [list(one[6:])] and not batch.report
        assert batch[81].offset.tolist() == [15 * k]


def test_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert_each_arrives(found := batches(ours), theirs.sendall)
        theirs.close()
        assert not list(found)


def test_a_pipe():
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb", 0) as sink:
        assert_each_arrives(batches(source), sink.write)


def test_a_growing_file(tmp_path):
    with (tmp_path / "pass").open("wb", 0) as sink:
        assert_each_arrives(batches(tmp_path / "pass", follow=True), sink.write)


def test_cadus_from_a_server():
    link = Link(60)
    cadus = link.encode(b"".join(frames_of(PACKETS, 60))).tobytes()
    with socket.create_server((LOOPBACK, 0)) as server:

        def serve():
            with server.accept()[0] as client:
                for start in range(0, len(cadus), 50):
                    client.sendall(cadus[start : start + 50])
                    time.sleep(0.03)

        threading.Thread(target=serve, daemon=True).start()
        found = list(
            batches(f"tcp://{LOOPBACK}:{server.getsockname()[1]}", frames=Frames(link=link))
        )
    assert sum(batch[81].rows for batch in found) == 6 and not any(batch.report for batch in found)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1", "udp://:0", "tcp://127.0.0.1:x"])
def test_a_bad_address_is_refused_before_anything_is_opened(address):
    with pytest.raises(ValueError, match="not an address"):
        next(batches(address))


def test_the_command_reads_standard_input(tmp_path):
    words = sys.executable, "-m", "texels", "telemetry", "decode", "-", "-o", tmp_path
    subprocess.run(words, input=stream("01", "02"), check=True, capture_output=True)
    assert pq.read_table(tmp_path / "apid81.parquet").num_rows == 2


@pytest.mark.skipif(
    not os.path.exists("/proc/net/udp"), reason="it looks for the listener in /proc"
)
def test_the_command_listens_on_loopback_rotates_and_ends_at_ctrl_c(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((LOOPBACK, 0))
        port = probe.getsockname()[1]
    words = "telemetry", "decode", f"udp://:{port}", "-o", tmp_path, "--rotate", "0.1"
    with subprocess.Popen([sys.executable, "-m", "texels", *words], stdout=subprocess.PIPE) as run:
        try:
            while (
                run.poll() is None
                and f"0100007F:{port:04X}" not in Path("/proc/net/udp").read_text()
            ):
                time.sleep(0.05)
            assert run.poll() is None
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                for one, name in zip(
                    PACKETS, (b"apid81.parquet", b"apid81.000001.parquet"), strict=False
                ):
                    sender.sendto(one, (LOOPBACK, port))
                    assert name in run.stdout.readline()
        finally:
            run.send_signal(signal.SIGINT)
    assert run.returncode == 0
    assert pq.read_table(tmp_path / "apid81.000001.parquet")["packet_index"].to_pylist() == [1]


def test_a_reset_connection_keeps_what_arrived_and_a_new_run_keeps_that(tmp_path, command):
    def serve(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"".join(PACKETS))
            time.sleep(0.3)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    for name in "apid81.parquet", "apid81.000001.parquet":
        with socket.create_server((LOOPBACK, 0)) as listener:
            (server := threading.Thread(target=serve, args=[listener])).start()
            address = f"tcp://{LOOPBACK}:{listener.getsockname()[1]}"
            run = command("telemetry", "decode", address, "-o", tmp_path)
            server.join()
        assert run.status == 1 and f"{address}: Connection reset" in run.err
        assert pq.read_table(tmp_path / name).num_rows == len(PACKETS)
