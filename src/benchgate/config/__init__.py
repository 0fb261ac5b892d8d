"""The files of a lab folder, apart from its journal."""
