"""Offline tools on top of the engine: the HTML report and capacity planning."""
