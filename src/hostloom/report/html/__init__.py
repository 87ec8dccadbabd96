"""The HTML page, with its template, style and script."""
