"""The operating system and git, as the rest of the product needs them."""
