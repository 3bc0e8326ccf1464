"""The Teach view, and retraining."""
