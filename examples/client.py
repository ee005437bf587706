"""Send a file to Chartlens and print its results. Needs httpx and joserfc, and not Chartlens.

CHARTLENS_URL=... CHARTLENS_TOKEN=... python client.py REFERENCE FILE
"""

import json
import os
import sys
import time
from pathlib import Path

import httpx
from joserfc import jwe
from joserfc.jwk import RSAKey

reference, file = sys.argv[1:]
http = httpx.Client(
    base_url=os.environ["CHARTLENS_URL"] + "/v1",
    headers={"Authorization": "Bearer " + os.environ["CHARTLENS_TOKEN"]},
    timeout=600,
)


def call(method, path, **request):
    response = http.request(method, path, **request)
    if response.is_error:
        sys.exit(response.text)
    return response.json()


key = RSAKey.import_key(call("GET", "/public-key")["jwk"])
header = {"alg": "RSA-OAEP-256", "enc": "A256GCM", "batch": reference, "part": 1, "parts": 1}
registry = jwe.JWERegistry(algorithms=["RSA-OAEP-256", "A256GCM"], strict_check_header=False)
part = jwe.encrypt_compact(header, Path(file).read_bytes(), key, registry=registry)
batch = "/batches/" + call("POST", "/submissions", content=part)["id"]

while call("GET", batch)["state"] == "screening":
    time.sleep(1)

after = 0
while after is not None:
    page = call("GET", batch + "/results", params={"after": after, "readings": False})
    for row in page["rows"]:
        print(json.dumps(row))
    after = page["next"]
