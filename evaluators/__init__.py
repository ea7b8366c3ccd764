"""Canonical turns and conversations in, results out."""
