"""The packets between a camera's receiver and its decoder, which never lags far behind."""

import threading
from collections import deque

from faceroll.cameras.packets import StreamPacket

MAX_LAG_S = 1.0
MAX_BUFFERED_BYTES = 32 * 2**20
MAX_BUFFERED_PACKETS = 1000


class PacketBuffer:
    """A packet depends on those since the last keyframe, so packets are dropped up to one."""

    def __init__(self) -> None:
        self._packets: deque[StreamPacket] = deque()
        self._byte_count = 0
        self._needs_keyframe = True
        self._is_closed = False
        self._condition = threading.Condition()

    def add_packet(self, packet: StreamPacket) -> int:
        """Return the number of packets that were dropped."""
        with self._condition:
            if self._needs_keyframe and not packet.is_keyframe:
                return 1
            self._packets.append(packet)
            self._byte_count += packet.data.size
            dropped_count = 0
            while self._packets and self._is_behind(packet):
                dropped_count += self._drop_until_keyframe()
            self._needs_keyframe = not self._packets
            self._condition.notify()
            return dropped_count

    def take_packet(self) -> StreamPacket | None:
        """Wait for a packet. Return None once the buffer is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._packets or self._is_closed)
            return None if self._is_closed else self._pop_packet()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _is_behind(self, newest: StreamPacket) -> bool:
        return (
            newest.arrival_time - self._packets[0].arrival_time > MAX_LAG_S
            or self._byte_count > MAX_BUFFERED_BYTES
            or len(self._packets) > (1 if newest.format.is_intra_only else MAX_BUFFERED_PACKETS)
        )

    def _drop_until_keyframe(self) -> int:
        initial_count = len(self._packets)
        self._pop_packet()
        while self._packets and not self._packets[0].is_keyframe:
            self._pop_packet()
        return initial_count - len(self._packets)

    def _pop_packet(self) -> StreamPacket:
        packet = self._packets.popleft()
        self._byte_count -= packet.data.size
        return packet
