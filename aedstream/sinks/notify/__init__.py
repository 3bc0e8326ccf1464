"""Notifications for people: what to tell and when, in which words, and through which service."""
