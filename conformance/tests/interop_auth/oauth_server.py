"""An OAuth 2 server on oauthlib, with single-use refresh tokens.

It prints its port, and serves until its standard input closes.

POST /token   the password, refresh-token and client-credentials grants
GET  /api     a resource that needs the scope "read"
POST /expire  revokes every access token
GET  /stats   how many requests each grant has had
"""

import json
import os
import sys
import threading
from base64 import b64decode
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote_plus

from oauthlib.oauth2 import RequestValidator, Server

CLIENT = ("app:1", "s3cret +/&")
USER = ("alice", "wonderland")


class Validator(RequestValidator):
    def __init__(self):
        self.access = {}
        self.refresh = {}

    def authenticate_client(self, request, *args, **kwargs):
        scheme, _, pair = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            given = tuple(map(unquote_plus, b64decode(pair).decode().split(":", 1)))
        else:
            given = (request.client_id, request.client_secret)
        request.client = SimpleNamespace(client_id=given[0])
        return given == CLIENT

    def validate_grant_type(self, client_id, grant_type, *args, **kwargs):
        return True

    def validate_user(self, username, password, *args, **kwargs):
        return (username, password) == USER

    def get_default_scopes(self, *args, **kwargs):
        return ["profile"]

    def validate_scopes(self, client_id, scopes, *args, **kwargs):
        return set(scopes) <= {"profile", "read", "write"}

    def validate_refresh_token(self, refresh_token, *args, **kwargs):
        return refresh_token in self.refresh

    def get_original_scopes(self, refresh_token, *args, **kwargs):
        return self.refresh[refresh_token]

    def save_bearer_token(self, token, request, *args, **kwargs):
        self.refresh.pop(request.refresh_token, None)
        self.access[token["access_token"]] = request.scopes
        if "refresh_token" in token:
            self.refresh[token["refresh_token"]] = request.scopes

    def validate_bearer_token(self, token, scopes, request):
        return token in self.access and set(scopes) <= set(self.access[token])


validator = Validator()
oauth = Server(validator)
grants = Counter()
lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.serve()

    def do_POST(self):
        self.serve()

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with lock:
            headers, reply, status = self.route(body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.encode())

    def route(self, body):
        headers = {name.title(): value for name, value in self.headers.items()}
        request = (f"http://127.0.0.1{self.path}", self.command, body, headers)
        if self.path == "/token":
            grants.update(parse_qs(body).get("grant_type", []))
            return oauth.create_token_response(*request)
        if self.path == "/expire":
            validator.access.clear()
            return {}, "", 200
        if self.path == "/stats":
            return {}, json.dumps(grants), 200
        valid, _ = oauth.verify_request(*request, scopes=["read"])
        if valid:
            return {}, "ok", 200
        return {"WWW-Authenticate": 'Bearer error="invalid_token"'}, "", 401

    def log_message(self, format, *args):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024


def main():
    os.environ["OAUTHLIB_INSECURE_TRANSPORT"] = "1"
    listener = Listener(("127.0.0.1", 0), Handler)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    print("listening on port", listener.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
