"""Several radars' volumes on one grid."""
