"""Self-contained pages of pictures, and tables for spreadsheets."""
