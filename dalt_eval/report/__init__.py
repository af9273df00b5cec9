"""Comparisons, tables for papers, and the HTML page."""
