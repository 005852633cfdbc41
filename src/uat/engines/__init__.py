"""Engines train packs of networks. The torch engine defines everything; the others only add speed."""
