"""One parser per file format, each giving `suite.tables` the same grid of strings."""
