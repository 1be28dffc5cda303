"""Evaluation of trained policies: episodes from reset, statistics and video."""
