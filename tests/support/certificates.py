"""Real certificates for tests of TLS."""

import subprocess
from pathlib import Path


def make_certificates(folder: Path) -> Path:
    """Fills `folder` with the NAME.crt and NAME.key that make_certificates.sh lists."""
    subprocess.run([Path(__file__).with_name("make_certificates.sh"), folder], check=True)
    return folder
