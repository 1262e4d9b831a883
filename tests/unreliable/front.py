"""`front.py PORT URL` is a REST API whose back end is the notes server at URL."""

import http.client
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def serve(port, backend):
    class Front(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            connection = http.client.HTTPConnection(urlsplit(backend).netloc.rpartition("@")[2])
            try:
                connection.request(self.command, self.path, body)
                reply = connection.getresponse()
                status, content = reply.status, reply.read()
            except OSError:
                status, content = 500, b"{}"
            finally:
                connection.close()
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_PUT = do_DELETE = do_GET

    ThreadingHTTPServer(("127.0.0.1", port), Front).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
