"""The `cuda` and `interpret` devices."""
