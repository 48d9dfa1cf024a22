"""Watch a function run, to learn which Python state it reads and changes."""
