"""Prints each base dependency at the lowest version that it is declared to work with."""

import tomllib
from pathlib import Path


def pins():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    return [line.replace(">=", "==", 1) for line in project["project"]["dependencies"]]


if __name__ == "__main__":
    print(*pins(), sep="\n")
