"""From a folder of files to an immutable Project. Opens no database and imports no driver."""
