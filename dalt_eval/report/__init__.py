"""A comparison as one self-contained HTML page."""

from dalt_eval.report.page import Page, write_report

__all__ = ["Page", "write_report"]
