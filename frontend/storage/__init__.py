"""Pickles name `storage.pickling.unpickled`, so this package is part of their format."""
