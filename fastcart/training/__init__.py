"""`train`, and the one driver for periodic evaluation, keep-best and scoring."""
