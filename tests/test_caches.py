"""The bounded cache that every table uses."""

from _tritonops.caches import remember


def test_a_full_cache_drops_only_its_oldest_entries():
    cache = {}
    for number in range(1000):
        assert remember(cache, number, -number, most=64) == -number
        assert len(cache) <= 64 and all(key in cache for key in range(max(number - 50, 0), number + 1))
