"""What becomes of a device."""
