"""Arithmetic: functions of each element, reductions and rankings."""
