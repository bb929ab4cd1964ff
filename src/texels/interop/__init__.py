"""Adapters for other array libraries. The runtime loads each when it first meets that library."""
