"""The bundled drivers, one package for each instrument family. They use only the SDK."""
