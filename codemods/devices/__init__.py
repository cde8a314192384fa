"""Devices as terms, and which terms conflict."""
