"""Wording that the interfaces share. The layers below give data, and never name a command."""
