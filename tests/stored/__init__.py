"""A store and an export of each released format, which every later observer must open whole."""
