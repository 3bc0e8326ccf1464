"""Synthetic sounds for the built-in model. Each function draws one, at 16 kHz and at any level."""
