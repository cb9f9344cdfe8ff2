"""From measured k-space to problems, and from their solutions back to images of the scan."""
