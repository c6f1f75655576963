"""The demonstrations that `make` runs. They are not part of the installed package."""
