"""Reading a region's stored fields, for every feature that serves or judges them."""
