"""Every feature through each interface, beside the bare database or the bare provider."""
