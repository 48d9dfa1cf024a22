"""Take each row from one of two tensors, reading only the rows that are chosen."""
