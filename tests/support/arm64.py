"""`make test-arm64`: builds the layer that is deployed, and loads every handler from it under QEMU.

Its Python has no packages of its own, and its C library is the version of Lambda's.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from infra import layer

PYTHON = Path(sys.prefix) / "arm64"
PACKAGES = [f"python={layer.LAMBDA_PYTHON}", "sysroot_linux-aarch64=2.34", "libstdcxx"]
WIRING = {"settings_parameter": "unread", "database_host": "127.0.0.1", "database_name": "unread"}

LOADS = """
import importlib, pathlib, platform, ssl, sys

assert platform.machine() == "aarch64", platform.machine()
functions, roots, *services = sys.argv[1:]
for file in sorted(pathlib.Path(functions).glob("*.py")):
    assert callable(importlib.import_module(file.stem).handler)
    print("ok ", f"{file.stem}.handler")

# What a handler imports only when a request needs it.
from context_broker.models.registry import PROVIDERS
providers = {path.partition(":")[0] for name, path in PROVIDERS.items() if name != "local"}
for name in ["runtime.aws.chat_server", "search.vectors", *sorted(providers)]:
    importlib.import_module(f"context_broker.{name}")
    print("ok ", name)
for name in ("grafeo", "jwt.algorithms", "mcp.client.streamable_http", "genai_prices", "Stemmer"):
    importlib.import_module(name)
    print("ok ", name)

import botocore.session, numpy, psycopg
from context_broker.core import tokens
assert psycopg.pq.__impl__ == "binary" and numpy.ones(3) @ numpy.ones(3) == 3
assert tokens.count("two words") == 2
for service in services:
    botocore.session.get_session().get_service_model(service)
print("ok  libpq, numpy, the tokenizer, and the models of", len(services), "AWS services")
authorities = str(ssl.create_default_context(cafile=roots).get_ca_certs())
assert "Amazon RDS us-east-1 Root CA" in authorities and "Amazon Root CA 1" in authorities
print("ok  the database's certificate authorities")
"""


def needed(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or sys.exit(f"This needs {names[0]} on the PATH. docs/guides/aws.md says more.")


def main():
    qemu, python = needed("qemu-aarch64-static", "qemu-aarch64"), PYTHON / "bin/python"
    if not python.exists():
        command = [needed("micromamba"), "create", "--quiet", "--yes", "--prefix", PYTHON]
        command += ["--platform", "linux-aarch64", "--override-channels", "-c", "conda-forge"]
        glibc = {"CONDA_OVERRIDE_GLIBC": "2.34"}
        subprocess.run([*command, *PACKAGES], check=True, env=os.environ | glibc)
    built, functions = layer.build("lambda"), layer.ROOT / "functions"
    size = sum(file.stat().st_size for file in built.rglob("*") if file.is_file())
    print(f"The layer is {size / 1e6:.0f} MB, of {layer.LIMIT_BYTES / 1e6:.0f}.", flush=True)
    with TemporaryDirectory() as home:
        environment = {
            "HOME": home,
            "PYTHONPATH": f"{functions}:{built / 'python'}",
            "QEMU_LD_PREFIX": str(PYTHON / "aarch64-conda-linux-gnu/sysroot"),
            "QEMU_SET_ENV": f"LD_LIBRARY_PATH={PYTHON / 'lib'}",
            "CONTEXT_BROKER_WIRING": json.dumps(WIRING),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        given = [functions, built / "database_roots.pem", *sorted(layer.SERVICES)]
        command = [qemu, python, "-B", "-S", "-c", LOADS, *given]
        sys.exit(subprocess.run(command, env=environment, cwd=home).returncode)


if __name__ == "__main__":
    main()
