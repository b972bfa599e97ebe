"""Generated requests and damaged images, against a real server under a memory cap."""

import io
import resource
import subprocess
import sys

import httpx
import numpy as np
import psutil
import pytest

from tests.servers import serving
from tests.tiny import picture

MEMORY_CAP = 4 * 2**30  # of heap, in each process


@pytest.fixture(scope="module")
def server(tiny_folder, probe, adapters_folder):
    with serving("--backbone", tiny_folder, "--adapters", adapters_folder, "--device", "cpu") as server:
        for process in (core := psutil.Process(server.process.pid), *core.children()):
            process.rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield server
        assert httpx.get(f"{server.url}/healthz").status_code == 200
        assert "Traceback" not in server.log.read_text()


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--seed",
        "0",
        "--max-examples",
        "40",
        "--request-timeout",
        "60",
        "--generation-database",
        "none",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
def test_a_damaged_image_gets_an_answer_or_a_refusal(server, kind):
    picture().save(file := io.BytesIO(), kind)
    rng, statuses = np.random.default_rng(0), set()
    with httpx.Client(timeout=60) as client:
        for _ in range(60):
            data = np.frombuffer(file.getvalue(), dtype=np.uint8).copy()
            places = rng.integers(0, rng.choice([64, len(data)]), rng.integers(1, 6))
            data[places] = rng.integers(0, 256, len(places))
            statuses.add(
                client.post(f"{server.url}/classify?model=colours", content=data.tobytes()).status_code
            )
    assert 422 in statuses
    assert statuses <= {200, 413, 422}
