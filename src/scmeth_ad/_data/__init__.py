"""What the public functions share: slot names, and checked access to an AnnData."""
