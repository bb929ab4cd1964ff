"""The reader of XTCE 1.1 and 1.2 definitions."""
