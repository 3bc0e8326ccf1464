"""The Now view."""
