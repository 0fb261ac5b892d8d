"""What the liquid handlers of every make share: their capabilities, heads and options."""
