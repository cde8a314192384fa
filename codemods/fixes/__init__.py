"""Where to edit, and how to spell the device there."""
