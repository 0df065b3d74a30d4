"""The rules of the product, in floors. `pyproject.toml` lists which floor may import which."""
