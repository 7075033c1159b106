"""Reading tables and folders, and writing the tables that can be read again."""
