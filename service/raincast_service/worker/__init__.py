"""Workers: take a job, forecast from the newest scan, score the earlier forecasts."""
