"""An OpenID provider on loopback, which signs in whoever the test says."""

import base64
import hashlib
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from jwcrypto import jwk, jwt

CLIENT, SECRET = "chartlens", "client-secret"


def new_key():
    return jwk.JWK.generate(kty="RSA", size=2048, kid="one")


@contextmanager
def provider():
    """`claims` go into the next ID token, and `key` signs it."""
    own, asked = SimpleNamespace(claims={}, key=new_key()), {}
    published = {"keys": [own.key.export_public(as_dict=True)]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/authorization_endpoint":
                asked.update(parse_qsl(url.query))
                back = (
                    f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}"
                )
                return self.reply({}, 303, Location=back)
            names = ("authorization_endpoint", "token_endpoint", "jwks_uri")
            about = {"issuer": own.url, **{name: f"{own.url}/{name}" for name in names}}
            self.reply(published if url.path == "/jwks_uri" else about)

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
            client = base64.b64decode(self.headers["authorization"].split()[1]).decode()
            if (proof, client) != (asked["code_challenge"], f"{CLIENT}:{SECRET}"):
                return self.reply({"error": "invalid_grant"}, 400)
            claims = {"iss": own.url, "aud": CLIENT, "sub": "7", "nonce": asked["nonce"]}
            claims |= {"exp": int(time.time()) + 60} | own.claims
            token = jwt.JWT({"alg": "RS256", "kid": "one"}, claims)
            token.make_signed_token(own.key)
            self.reply({"id_token": token.serialize()})

        def reply(self, fields, status=200, **headers):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(fields).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        own.url = f"http://127.0.0.1:{server.server_port}"
        yield own
        server.shutdown()
