"""Forecasts and scans as the files and pictures that users take away."""
