"""Where train.py finds its table printer."""

from ..text_tables import print_table

__all__ = ["print_table"]
