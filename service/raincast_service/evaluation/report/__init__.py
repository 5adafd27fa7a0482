"""An evaluation as tables at a terminal, as JSON and as one HTML file."""
