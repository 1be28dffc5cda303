"""Reporting on stored runs: reports, the scoreboard, releases and comparisons with published results."""
