"""What each page reads, and gives to its template."""
