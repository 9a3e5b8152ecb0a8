"""From a folder of files to a Project, with every mistake found in one pass. Opens no database."""
