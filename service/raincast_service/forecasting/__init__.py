"""Loading models, and making a region's forecast with one."""
