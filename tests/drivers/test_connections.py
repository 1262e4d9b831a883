import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from memconform_adapters.drivers.http_client import HttpClient


class ClosesAfterACrash(BaseHTTPRequestHandler):
    """As uvicorn does, at the worst moment: once the next request is on its way."""

    protocol_version, has_crashed = "HTTP/1.1", False

    def do_GET(self):
        if self.has_crashed:
            self.close_connection = True
            return
        self.has_crashed = self.path == "/500"
        self.send_response(int(self.path[1:]))
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"%05d" % self.client_address[1])

    def log_message(self, *_):
        pass


def test_a_connection_is_used_again_unless_the_server_failed_on_it():
    with ThreadingHTTPServer(("127.0.0.1", 0), ClosesAfterACrash) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = HttpClient(f"http://127.0.0.1:{server.server_port}", {}, 5)
        replies = [client.send("GET", f"/{status}") for status in (200, 404, 500, 200)]
        client.close()
        server.shutdown()
    assert [getattr(each, "status", each) for each in replies] == [200, 404, 500, 200]
    assert replies[0].body == replies[2].body != replies[3].body
