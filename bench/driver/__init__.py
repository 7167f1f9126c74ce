"""Builds the workers, runs them in turn, and turns their figures into tables and a chart."""
