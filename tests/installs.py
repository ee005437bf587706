"""For .ci/installs: each installed copy serves and submits, and the full one screens."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests import hospital
from tests.models import SMALL
from tests.servers import postgres_server

NOTES = hospital.ROOT / "examples/notes.csv"

if __name__ == "__main__":
    for name in ("light", "full"):
        programs = Path(sys.argv[1], name, "bin")
        has_torch = not subprocess.run(
            [programs / "python", "-c", "import torch"], capture_output=True
        ).returncode
        assert has_torch == (name == "full")
        hospital.CHARTLENS[:] = [str(programs / "chartlens")]
        with (
            postgres_server() as postgres,
            tempfile.TemporaryDirectory() as folder,
            hospital.hospital(Path(folder), postgres) as site,
        ):
            assert "4 to screen" in site.run("submit", NOTES).stderr
            assert "heart-failure-trial" in site.run("cohort", "list").stdout
            for page in ("sign-in", "static/console.css"):
                site.api.get(f"/console/{page}").raise_for_status()
            screened = site.run("screen", NOTES, "--model", SMALL, exits=0 if has_torch else 2)
            assert ("4 answered" if has_torch else "needs the extra") in screened.stderr
        print(f"The {name} install works.")
