"""The statistics that several attacks share."""
