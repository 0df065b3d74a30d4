"""The operations that only the board calls. They are not in the catalog, so their shapes are free to change."""
