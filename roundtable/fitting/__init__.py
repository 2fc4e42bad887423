"""Making a calibration from votes and labels. Only this package needs numpy, so it is imported when it is used."""
