"""The generated messages and stubs of `adaptpool.v1`."""
