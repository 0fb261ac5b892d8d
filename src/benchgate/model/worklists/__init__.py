"""Pick lists as labs save them, read into moves. Nothing that matters is ever guessed."""
