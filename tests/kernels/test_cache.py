import os
import shutil
import subprocess
import sys

from tests.helpers import PROJECT

CALLEE = "from .kernels.cache import kernel\n@kernel\ndef number():\n    return {}\n"
CALLER = (
    "from .callee import number\nfrom .kernels.cache import kernel\n"
    "@kernel\ndef twice():\n    return 2 * number()\n"
)


def test_a_kernel_is_compiled_again_when_one_that_it_calls_changes_and_only_then(tmp_path):
    package, cache = tmp_path / "aedstream", tmp_path / "cache"
    ignored = shutil.ignore_patterns("__pycache__", "*.aed", "*.npz")
    shutil.copytree(PROJECT / "aedstream", package, ignore=ignored)
    (package / "caller.py").write_text(CALLER)

    def call(number):
        """The result, and whether it came from the cache."""
        (package / "callee.py").write_text(CALLEE.format(number))
        code = "from aedstream.caller import twice; print(twice(), bool(twice.stats.cache_hits))"
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": ""}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert call(1) == ["2", "False"]
    n_files = len(list(cache.rglob("*.nb?")))
    assert call(1) == ["2", "True"]
    assert call(4) == ["8", "False"]
    assert len(list(cache.rglob("*.nb?"))) == n_files
