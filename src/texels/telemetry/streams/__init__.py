"""Running a source through a framer and the checks of order: whole, in batches or live."""
