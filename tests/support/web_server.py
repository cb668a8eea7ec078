"""The awkward server over HTTP on loopback, by either transport, with an OAuth authority of its own."""

import json
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.awkward_server import Awkward


class WebServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, log, tls=None, **settings):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.mcp = Awkward(log, **settings)
        self.requests = []
        self.sessions = {}
        self.expired_status = 404
        self.as_events = False
        self.failures = []
        """How the next calls fail: each is a status, or "cut" to act and then close the connection."""
        self.guarded = ()
        """The methods that need a token."""
        self.scope_for_calls = None
        self.tokens = {}
        self.grants = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up whenever it likes."""

    def close(self):
        for stream in self.sessions.values():
            stream.put(None)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def _event(self, line):
        self.wfile.write(f"event: message\ndata: {line}\n\n".encode())

    def do_GET(self):
        origin, url = self.server.origin, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self._reply(200, {"resource": origin, "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            places = {f"{n}_endpoint": f"{origin}/{n}" for n in ("authorization", "token", "registration")}
            offers = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self._reply(200, {"issuer": origin, **places, **offers})
        elif url.path == "/authorization":
            back = urlencode({"code": f"for:{query.get('scope', '')}", "state": query["state"]})
            self._reply(302, Location=f"{query['redirect_uri']}?{back}")
        elif url.path == "/sse":
            stream = self.server.sessions[session := secrets.token_hex()] = Queue()
            self._reply(200, f"event: endpoint\ndata: /messages?session={session}\n\n", "text/event-stream")
            while line := stream.get():
                self._event(line)
        else:
            self._reply(405 if url.path == "/mcp" else 404)

    def do_DELETE(self):
        self._reply(200)

    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if url.path == "/registration":
            self._reply(201, json.loads(body) | {"client_id": "registered", "token_endpoint_auth_method": "none"})
        elif url.path == "/token":
            server.grants.append(form := dict(parse_qsl(body)))
            scope, token = (form.get("code") or form["refresh_token"]).partition(":")[2], secrets.token_hex()
            server.tokens[f"Bearer {token}"] = scope.split()
            issued = {"access_token": token, "refresh_token": f"{secrets.token_hex()}:{scope}", "expires_in": 3600}
            self._reply(200, {"token_type": "Bearer", **issued})
        elif url.path in ("/mcp", "/messages"):
            server.requests.append((self.headers, message := json.loads(body)))
            if self._admits(message.get("method")):
                self._serve(message, dict(parse_qsl(url.query)).get("session"))
        else:
            self._reply(405 if url.path == "/sse" else 404, "<h1>No</h1>", "text/html")

    def _admits(self, method):
        server, scopes = self.server, self.server.tokens.get(self.headers["Authorization"])
        if method in server.guarded and scopes is None:
            return self._reply(401, {"error": "invalid_token"}, WWW_Authenticate="Bearer")
        if method == "tools/call" and server.scope_for_calls and server.scope_for_calls not in scopes:
            challenge = f'Bearer error="insufficient_scope", scope="{server.scope_for_calls}"'
            return self._reply(403, WWW_Authenticate=challenge)
        return True

    def _serve(self, message, old_session):
        server, method = self.server, message.get("method")
        session = old_session or self.headers["Mcp-Session-Id"]
        failure = server.failures.pop(0) if method == "tools/call" and server.failures else None
        if method == "initialize" and not session:
            server.sessions[session := secrets.token_hex()] = Queue()
        if session not in server.sessions:
            self._reply(server.expired_status if session else 400, "No valid session ID", "text/plain")
        elif isinstance(failure, int):
            self._reply(failure, "<h1>Sorry</h1>", "text/html")
        elif not server.mcp.hear(message):
            self._reply(202)
        elif failure == "cut":
            pass
        elif old_session:
            threading.Thread(
                target=server.mcp.answer, args=[message, server.sessions[session].put], daemon=True
            ).start()
            self._reply(202)
        elif server.as_events:
            self._reply(200, kind="text/event-stream", Mcp_Session_Id=session)
            server.mcp.answer(message, self._event)
        else:
            with suppress(OSError):
                server.mcp.answer(message, lambda line: self._reply(200, line, Mcp_Session_Id=session))
