"""Tests for differences between cells of known kinds."""
