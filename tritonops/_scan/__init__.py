"""Cumulative ops and the linear recurrence, all on one scan skeleton."""
