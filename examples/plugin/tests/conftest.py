from frontend.testing import device  # noqa: F401
