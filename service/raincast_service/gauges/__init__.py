"""Rain gauges: their readings, and the adjustment that a region gets from them."""
