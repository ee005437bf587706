"""The service with a real model, for a network namespace that has only loopback."""

import fcntl
import socket
import struct
import sys
from pathlib import Path

from tests.hospital import hospital
from tests.models import SMALL
from tests.servers import postgres_server

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    with (
        postgres_server() as postgres,
        hospital(Path(sys.argv[1]), postgres, tick_seconds=0.2, model=SMALL) as site,
        site.started("worker"),
    ):
        site.results(site.send("note_id,patient_id,text\nn1,p1,Has type 2 diabetes.\n"))
        for command in ("cohort run diabetes-outreach", "audit verify", "doctor"):
            print(site.run(*command.split()).stdout)
