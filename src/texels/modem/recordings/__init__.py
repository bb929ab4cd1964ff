"""Files of samples, and mapping and demapping of whole files."""
