from tests.services.quick import quick_fits  # noqa: F401
