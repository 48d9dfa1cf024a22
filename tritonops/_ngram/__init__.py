"""Back-off n-gram language models, as hash tables that the host and a kernel probe alike."""
