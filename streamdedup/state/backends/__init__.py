"""The storage backends of a state, and their interface."""
