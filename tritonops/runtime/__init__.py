"""Launching, device limits and fault reports. Private: every use of Triton's internals is here."""
