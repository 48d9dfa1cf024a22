"""Graph in, plan out: named rewrites, then fusion, then memory. Pure: it needs no device."""
