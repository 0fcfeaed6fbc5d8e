"""The HTML report: one page with no scripts, whose charts are small SVG templates."""
