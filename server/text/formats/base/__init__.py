"""What formats are built from: the file, spans of a text, XML, zip archives."""
