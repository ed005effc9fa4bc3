"""Reads lists of people from CSV and XLSX files, and applies them to a collection."""
