"""The tape and its backward walk, on nodes."""
