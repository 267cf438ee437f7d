"""Builds a self-contained HTML report from alerts and their input documents."""
