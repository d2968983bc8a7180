"""The text layout of summaries and comparisons. No module here computes a statistic."""
