"""The lab's durable record, in SQLite."""
