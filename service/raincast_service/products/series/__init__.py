"""Rain against time, at points and over areas."""
