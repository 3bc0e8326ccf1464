"""The two ways to install, each followed by the demo from another folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aedstream.model.file import BUILT_IN
from tests.helpers import AEDSTREAM, PROJECT, need

PIP = [sys.executable, "-m", "pip", "--quiet"]


def build_wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, PROJECT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    need(shutil.which("git"), "git")
    if not (PROJECT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{PROJECT.as_uri()}"


@pytest.mark.parametrize("origin", [build_wheel, git_url])
def test_an_installed_copy_runs_the_demo(origin, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, origin(tmp_path)], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site) in subprocess.check_output([*AEDSTREAM, "info"], **options)
    command = [site / "bin" / "aedstream", "demo", "--format", "jsonl"]
    demo = subprocess.run(command, capture_output=True, check=True, **options)
    # A second line would mean that the daemon had to compile for itself.
    assert demo.stderr.count("compiling") == 1
    events = [json.loads(line) for line in demo.stdout.splitlines()]
    # A model that knows beeps may hear them in the smoke alarm, until its rhythm is clear.
    labels = {event["label"] for event in events} - {"beep"}
    assert labels == {"knock", "siren", "alarm", "smoke_alarm"}
    starts, ends = (
        sorted(e["id"] for e in events if e["phase"] == phase) for phase in ("start", "end")
    )
    assert starts == ends


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep the user's cache elsewhere")
@pytest.mark.parametrize("first", ["numba", "aedstream.sources.channels"])
@pytest.mark.parametrize("has_cache", [True, False])
def test_kernels_load_from_a_read_only_install(first, has_cache, tmp_path):
    package, cache = tmp_path / "aedstream", tmp_path / "cache"
    shutil.copytree(PROJECT / "aedstream", package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops root too, as permissions do not.
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    cache.mkdir() if has_cache else cache.touch()
    env = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": "", "PYTHONPATH": ""}
    code = f"import {first}; from aedstream.kernels.ramp import ramp; ramp(1.0, (0.0, 2.0))"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert ("no cache is writable" in result.stderr) != has_cache
    assert (cache / "numba").exists() == has_cache


def test_the_built_in_model_is_at_most_12_mb():
    assert sum(path.stat().st_size for path in BUILT_IN.parent.iterdir()) <= 12_000_000


def test_systemd_accepts_the_unit(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd")
    unit = (PROJECT / "deploy" / "aedstream.service").read_text()
    (tmp_path / "a.service").write_text(
        unit.replace("/opt/aedstream/bin", str(Path(sys.executable).parent))
    )
    result = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "a.service"], capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")


def test_detection_imports_no_training_library(scene_file):
    code = (
        "import sys, aedstream.cli, aedstream.daemon.supervisor, aedstream.daemon.inputs;"
        "aedstream.detect(sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, scene_file], text=True).split()
    assert not {"torch", "sklearn", "treelite"} & set(modules)
