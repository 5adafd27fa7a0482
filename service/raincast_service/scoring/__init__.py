"""The live scores of a region's forecasts: how they are counted, stored and served."""
