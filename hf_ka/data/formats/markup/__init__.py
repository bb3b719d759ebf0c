"""The formats that are written in XML."""
