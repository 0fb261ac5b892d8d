"""The FSP interface. Its skills are capabilities and its tasks are runs, under other names."""
