"""Files of earlier formats, as the records of the present one. A file is migrated as it is read, and not rewritten."""
