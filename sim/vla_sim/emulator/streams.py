"""Cameras as MJPEG streams on loopback."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

from vla_drivers.protocols import Camera
from vla_sim.emulator.switches import Switches

_NOISE = 1.0  # grey levels; a sensor never gives the same frame twice
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class Streams:
    def __init__(self, cameras: Mapping[str, Camera], switches: Switches) -> None:
        self._switches, self._closing = switches, False
        frames = {f"/{name}.mjpg": camera for name, camera in cameras.items()}
        pictures = self._pictures

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                if self.path not in frames:
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with suppress(ConnectionError):
                    for jpeg in pictures(frames[self.path]):
                        header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(
                            jpeg
                        )
                        self.wfile.write(header + jpeg + b"\r\n")

            def log_message(self, *_: object) -> None:
                """Nothing is printed."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.urls = {name: f"http://127.0.0.1:{self._server.server_port}/{name}.mjpg" for name in cameras}
        threading.Thread(target=self._server.serve_forever, args=(0.05,), name="streams", daemon=True).start()

    def close(self) -> None:
        self._closing = True
        self._server.shutdown()
        self._server.server_close()

    def _pictures(self, camera: Camera) -> Iterator[bytes]:
        rng, shown, jpeg = np.random.default_rng(0), None, b""
        while not (self._closing or "camera-unplugged" in self._switches):
            if camera.newest_time() == shown:
                time.sleep(0.003)
                continue
            frame = camera.read()
            shown = frame.time
            if not (jpeg and "camera-frozen" in self._switches):
                noisy = frame.image[..., ::-1] + _NOISE * rng.standard_normal(frame.image.shape, np.float32)
                jpeg = cv2.imencode(".jpg", noisy.round().clip(0, 255).astype(np.uint8), _JPEG)[1].tobytes()
            yield jpeg
