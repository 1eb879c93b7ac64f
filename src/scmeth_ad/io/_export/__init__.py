"""Writing regions and pooled calls, for genome browsers and other tools."""
