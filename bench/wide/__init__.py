"""Every other feature, through each interface, beside the plainest way to do the same."""
