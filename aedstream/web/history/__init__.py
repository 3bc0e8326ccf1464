"""The History view, and the documented API."""
