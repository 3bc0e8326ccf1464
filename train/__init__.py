"""The recipe for the built-in model: `python -m train --help`."""
