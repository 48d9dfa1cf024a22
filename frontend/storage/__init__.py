"""The import path that pickles name, `storage.pickling.unpickled`, which is part of their format."""
