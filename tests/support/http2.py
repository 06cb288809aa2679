"""HTTP/2 through the h2 library, for tests that decide when each frame is sent and read."""

import http.client
import socket
import ssl
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.settings

from support.daemon import PATIENCE_S, Reply

SETTINGS = h2.settings.SettingCodes
(
    DATA,
    HEADERS,
    PRIORITY,
    RST_STREAM,
    SETTINGS_FRAME,
    _,
    PING,
    GOAWAY,
    WINDOW_UPDATE,
    CONTINUATION,
) = range(10)
NO_ERROR, REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 0, 7, 8, 11


def frame(kind, payload=b"", stream=0, flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


@dataclass
class Stream:
    id: int
    headers: http.client.HTTPMessage = field(default_factory=http.client.HTTPMessage)
    body: bytearray = field(default_factory=bytearray)
    interim: int = 0
    has_ended: bool = False
    reset: int | None = None


class Connection:
    """Trailers join the headers. GOAWAY is only noted, since h2 would end every stream."""

    def __init__(self, daemon, window=1 << 24, returns_window=True):
        self.socket = socket.create_connection(daemon.address, PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.scheme = "https" if daemon.tls else "http"
        if daemon.tls:
            tls = ssl.create_default_context(cafile=daemon.ca_file)
            tls.set_alpn_protocols(["h2"])
            self.socket = tls.wrap_socket(self.socket, server_hostname=daemon.address[0])
        self.file = self.socket.makefile("rb")
        self.streams, self.goaways, self.pongs = {}, [], 0
        self.returns_window, self.is_closed = returns_window, False
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.h2.initiate_connection()
        self.h2.update_settings({SETTINGS.INITIAL_WINDOW_SIZE: window})
        self.h2.increment_flow_control_window(1 << 30)
        self.sync()

    def flush(self):
        if data := self.h2.data_to_send():
            self.socket.sendall(data)

    def read_frame(self):
        try:
            header = self.file.read(9)
            payload = self.file.read(int.from_bytes(header[:3]))
        except ConnectionResetError:
            header = b""
        if not header:
            self.is_closed = True
        elif header[3] == GOAWAY:
            last, code = int.from_bytes(payload[:4]), int.from_bytes(payload[4:8])
            self.goaways.append((last, code, payload[8:].decode()))
        else:
            for event in self.h2.receive_data(header + payload):
                self.note(event)

    def note(self, event):
        stream = self.streams.get(getattr(event, "stream_id", 0))
        match event:
            case h2.events.PingAckReceived():
                self.pongs += 1
            case _ if stream is None:
                pass
            case h2.events.InformationalResponseReceived():
                stream.interim = int(dict(event.headers)[":status"])
            case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                for name, value in event.headers:
                    stream.headers[name] = value
            case h2.events.DataReceived():
                stream.body += event.data
                if self.returns_window:
                    self.h2.acknowledge_received_data(len(event.data), stream.id)
            case h2.events.StreamEnded():
                stream.has_ended = True
            case h2.events.StreamReset():
                stream.reset = event.error_code

    def wait(self, condition):
        while not condition():
            assert not self.is_closed, self.goaways
            self.flush()
            self.read_frame()

    def wait_for_close(self):
        """It sends nothing meanwhile."""
        while not self.is_closed:
            self.read_frame()

    def sync(self):
        """After it the daemon has acted on all that was sent before."""
        before = self.pongs
        self.h2.ping(bytes(8))
        self.wait(lambda: self.pongs > before)

    def open(self, method, path, headers=(), end=False):
        stream = Stream(self.h2.get_next_available_stream_id())
        self.streams[stream.id] = stream
        fields = [(":method", method), (":scheme", self.scheme), (":path", path)]
        fields += [(":authority", "localhost"), *dict(headers).items()]
        self.h2.send_headers(stream.id, fields, end_stream=end)
        self.flush()
        return stream

    def room(self, stream):
        return self.h2.local_flow_control_window(stream.id)

    def offer(self, stream, data):
        """Sends what the windows allow, and returns the rest."""
        data = memoryview(data)
        while size := min(len(data), self.room(stream), self.h2.max_outbound_frame_size):
            self.h2.send_data(stream.id, bytes(data[:size]))
            self.flush()
            data = data[size:]
        return data

    def send(self, stream, data, end=True):
        while stream.reset is None and (data := self.offer(stream, data)):
            self.wait(lambda: stream.reset is not None or self.room(stream))
        if end and stream.reset is None:
            self.h2.end_stream(stream.id)
            self.flush()

    def start(self, method, path, body=None, headers=()):
        length = {} if body is None else {"content-length": str(len(body))}
        stream = self.open(method, path, length | dict(headers), end=body is None)
        if body is not None:
            self.send(stream, body)
        return stream

    def cancel(self, stream):
        self.h2.reset_stream(stream.id, CANCEL)
        self.flush()

    def reply(self, stream):
        self.wait(lambda: stream.has_ended or stream.reset is not None)
        assert stream.has_ended, f"it was reset with {stream.reset}"
        del self.streams[stream.id]
        return Reply(int(stream.headers[":status"]), stream.headers, bytes(stream.body))

    def request(self, method, path, body=None, headers=()):
        return self.reply(self.start(method, path, body, headers))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.file.close()
        self.socket.close()
