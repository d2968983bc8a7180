"""Results as one self-contained HTML page."""

from fastcart.report.page import write_report

__all__ = ["write_report"]
