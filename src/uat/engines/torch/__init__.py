"""The torch engine, for any module, loss and device."""
