"""The plugin API, and the families of tritonops bound through it."""
