"""The cases of scale.py."""
