"""The SO-101's serial bus, on a pseudo-terminal."""

import os
import queue
import select
import tempfile
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from vla_drivers.clock import ask_for_priority
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import calibration_text
from vla_drivers.so101.protocol import BROADCAST, Instruction, Packet, take_packets
from vla_sim.emulator.device import REMEMBERED, Device
from vla_sim.emulator.servo import EmulatedServo
from vla_sim.emulator.switches import Switches
from vla_sim.world import World

_LATENCY = 0.008  # seconds that an FTDI adapter, or USB over WSL, adds to each reply
_SLOW_LATENCY = 0.03
_DELAY_STEP = 2e-6  # seconds for each unit of a servo's return delay


class So101Bus(Device):
    """Six servos on one line, behind a USB adapter."""

    resolution = sts.RADIANS

    def __init__(self, world: World, switches: Switches) -> None:
        super().__init__(world, switches)
        self.requests: deque[tuple[float, Packet]] = deque(maxlen=REMEMBERED)
        self.servos = [EmulatedServo(world, number, switches) for number in range(1, len(sts.MOTORS) + 1)]
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self._heard, self._withheld = bytearray(), b""
        self._folder = tempfile.TemporaryDirectory()
        file = Path(self._folder.name, "emulated.json")
        file.write_text(calibration_text({servo.name: servo.motor for servo in self.servos}))
        self.connection = {"port": os.ttyname(self._theirs), "calibration": str(file)}
        self._lock, self._closing = threading.Lock(), False
        self._held: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._listen, name="bus", daemon=True),
            threading.Thread(target=self._adapt, name="adapter", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing = True
        self._held.put(None)
        for thread in self._threads:
            thread.join()
        os.close(self._ours)
        os.close(self._theirs)
        self._folder.cleanup()

    def _listen(self) -> None:
        ask_for_priority()  # real servos answer as soon on a busy computer
        while not self._closing:
            select.select([self._ours], [], [], 0.05)
            with self._lock:
                self._serve()

    def _serve(self) -> None:
        with suppress(BlockingIOError):
            self._heard += os.read(self._ours, 65536)
        for request in take_packets(self._heard):
            if "unplugged" not in self._switches:
                self.requests.append((self._world.now(), request))
                self._transmit(request, self._answer(request))

    def _act(self) -> None:
        with self._lock:
            self._serve()
            for servo in self.servos:
                servo.act()

    def _sense(self) -> None:
        with self._lock:
            for servo in self.servos:
                servo.sense()

    def _answer(self, request: Packet) -> bytes:
        alone = [servo for servo in self.servos if servo.has("only")]
        servos, (target, instruction, data) = alone or self.servos, request

        def each(number: int) -> list[EmulatedServo]:
            return [servo for servo in servos if number in (servo[sts.ID], BROADCAST)]

        def reply(talkers: list[EmulatedServo], start: int = 0, size: int = 0) -> bytes:
            packets = [
                Packet(s[sts.ID], s[sts.STATUS], bytes(s.memory[start : start + min(size, 250)])).encode()
                for s in talkers
                if not s.has("silent")
            ]
            collision = bytes(max(map(len, packets), default=0))
            return packets[0] if len(packets) == 1 else collision

        if instruction == Instruction.PING:
            return reply(each(target))
        if len(data) < 2:
            return b""
        if instruction == Instruction.READ:
            return reply(each(target), data[0], data[1])
        if instruction == Instruction.SYNC_READ:
            return b"".join(reply(each(number), data[0], data[1]) for number in data[2:])
        if instruction == Instruction.WRITE:
            for servo in (listeners := each(target)):
                servo.write(data[0], data[1:])
            return b"" if target == BROADCAST else reply(listeners)
        if instruction == Instruction.SYNC_WRITE:
            rows = [data[start : start + data[1] + 1] for start in range(2, len(data), data[1] + 1)]
            for row in rows:
                for servo in each(row[0]):
                    servo.write(data[0], row[1:])
            if data[0] == sts.GOAL.address and len(rows) > 1:
                self.goals.append(
                    (self._world.now(), np.array([s.angle(s[sts.GOAL]) for s in self.servos[:-1]]))
                )
        return b""

    def _transmit(self, request: Packet, answer: bytes) -> None:
        if not answer:
            return
        if "corrupt" in self._switches:
            damaged = bytearray(answer)
            damaged[7 * len(self.requests) % len(answer)] ^= 1 << len(self.requests) % 8
            answer = bytes(damaged)
        answer, self._withheld = (
            (self._withheld, answer) if "late" in self._switches else (self._withheld + answer, b"")
        )
        talkers = request.data[2:] if request.code == Instruction.SYNC_READ else [request.id]
        delays = sum(servo[sts.RETURN_DELAY] for servo in self.servos if servo[sts.ID] in talkers)
        on_the_wire = sts.BYTE * (len(request.encode()) + len(answer)) + _DELAY_STEP * delays
        sent = time.monotonic() + on_the_wire  # however long this computer then oversleeps
        time.sleep(on_the_wire)  # a pty takes no time
        if "fast-adapter" in self._switches:
            self._deliver(answer)
        else:
            latency = _SLOW_LATENCY if "slow-adapter" in self._switches else _LATENCY
            self._held.put((sent + latency, answer))

    def _adapt(self) -> None:
        """The adapter holds each answer back, while the wire is free for the next request."""
        ask_for_priority()
        while held := self._held.get():
            time.sleep(max(held[0] - time.monotonic(), 0.0))
            self._deliver(held[1])

    def _deliver(self, answer: bytes) -> None:
        with suppress(BlockingIOError):  # nobody is reading
            if "split" in self._switches:
                answer = answer[os.write(self._ours, answer[: len(answer) // 2 + 1]) :]
                time.sleep(0.002)
            os.write(self._ours, answer)
