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


def test_the_wait_for_a_kernel_is_explained_only_while_it_is_not_cached(tmp_path):
    code = (
        "import logging; logging.basicConfig(level='INFO');"
        "from aedstream.kernels.cache import say_if_compiling;"
        "from aedstream.kernels.ramp import ramp;"
        "say_if_compiling(ramp); print(ramp(1.0, (0.0, 4.0)));"
        "import sys; print('numba.np.linalg' in sys.modules)"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        for _ in range(2)
    )
    assert "compiling" in first.stderr
    assert first.stdout.split() == ["0.25", "True"]
    assert not second.stderr
    assert second.stdout.split() == ["0.25", "False"], "the compiler was set up for nothing"
