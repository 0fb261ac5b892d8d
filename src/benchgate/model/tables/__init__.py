"""Tables as people save them: reading their text, and writing text that is safe to open."""
