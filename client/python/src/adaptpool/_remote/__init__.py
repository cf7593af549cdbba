"""Pooling on a server: what `Client` and `AsyncClient` are made of."""
