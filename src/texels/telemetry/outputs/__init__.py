"""Outputs: files of tables, summaries and plots."""
