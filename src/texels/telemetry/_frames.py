"""`Frames`, which says how packets are carried in transfer frames."""

from texels.telemetry._sources import Source, load_source
from texels.telemetry.frames._format import FrameFormat
from texels.telemetry.framing._index import Index
from texels.telemetry.streams._framing import Framing
from texels.telemetry.streams._indexing import index_whole


class Frames(FrameFormat):
    """Transfer frames of `length` bytes, which are TM or AOS according to their version.

    Args:
        length: The bytes in a frame, including its CRC. With a `link` it can be left out.
        insert_zone: The bytes in the insert zone of an AOS frame.
        crc: Each frame ends with a CRC-16. Those that fail it are dropped.
        ocf: AOS frames have an operational control field. A TM frame signals its own.
        fhec: AOS headers have their error control field, which corrects up to two symbols.
        link: The channel coding, if the source is CADUs and not bare frames.
        virtual_channels: The channels to take packets from. By default, all.

    >>> import texels as tx
    >>> frame = bytes.fromhex("02a0 0000 1800") + bytes.fromhex("0051c00000002a") + bytes(3)
    >>> tx.telemetry.Frames(16).packets(frame).data.tobytes().hex()
    '0051c00000002a'
    """

    def packets(self, source: Source) -> Index:
        """Return the index of the packets in a source of frames, without the idle ones.

        Its `data` is the packets end to end, and its `report` accounts for what was lost.

        >>> import texels as tx
        >>> frame = bytes.fromhex("02a0 0000 1800  0051c00000002a  000000")
        >>> found = tx.telemetry.Frames(16).packets(frame)
        >>> found.apid.tolist(), found.offset.tolist()
        ([81], [6])
        """
        return index_whole(*load_source(source), Framing(frames=self))
