"""Standalone HTML pages: inline styles and SVG, no scripts, and a bounded size. Internal."""
