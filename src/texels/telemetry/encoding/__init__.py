"""Encoding: from columns of values to packets."""
