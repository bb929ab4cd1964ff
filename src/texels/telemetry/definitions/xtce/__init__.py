"""The reader of XTCE 1.1, 1.2 and 1.3 definitions."""
