"""One function for each operation. Its tool, subcommand, route, Python method and reference entry follow from it."""
